import dataclasses
import json
import re

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.config import validate
from experiments import gpu_check
from experiments.arithmetic import product_flops
from experiments.blank_step import blank_network
from experiments.pod_cost import traffic
from experiments.runner import PUBLISHED, Row, Runner
from experiments.tables import TABLES


@pytest.fixture
def trained(monkeypatch):
    """Stands in for training, and returns the configs that it was given."""
    configs = []

    def train(config, folder):
        configs.append(config)
        folder.mkdir()
        joint = {"accuracy": 0.8 + config.seed / 50}
        (folder / "results.json").write_text(json.dumps({"none": {"accuracy": 0, "heads": {"joint": joint}}}))

    monkeypatch.setattr(cj, "train", train)
    return configs


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("table", TABLES)
def test_every_row_is_a_valid_config_and_differs_from_the_others(table, small, tmp_path, trained):
    runner, seen = Runner(tmp_path, small=small, weights=dict.fromkeys(PUBLISHED, "file.pth")), set()
    rows = [row for row in TABLES[table] if row.config]
    for row in rows:
        config = runner.config(row, 0)
        validate(config)
        blank_network(config, 4)
        config.name = ""
        seen.add((config.to_json(), row.frames, row.score))
        if small:
            whole = dataclasses.replace(runner, small=False).config(row, 0)
            assert all(name.endswith(("small", "small_segmenter")) for name in backbones(config))
            assert len(backbones(config)) == len(backbones(whole)) and config.augment.rotation == whole.augment.rotation
    # A backbone's sizes, each with its own number of epochs, all shrink to one small run.
    size = r"pointgpt_[sbl]|pointmlp(_elite)?|'train.epochs': \d+"
    sizes = {re.sub(size, "", repr(row._replace(label="", published={}))) for row in rows}
    assert len(seen) == len(sizes if small else rows)


def backbones(config):
    return [name for name in (config.model.regular, config.model.invariant) if name]


def test_seeds_are_summarised_and_finished_runs_skipped(tmp_path, trained):
    rows = [Row("Ours", "modelnet40", {"none": 93.6}), Row("Theirs", "", {"none": 90.3}), TABLES["table5"][0]]
    runner = Runner(tmp_path, seeds=(0, 1))
    table = runner.table(rows)
    assert "| 81.0 ± 1.4 | 93.6 |" in table and "quoted only" in table and "needs --weights for pointbert" in table
    assert runner.table(rows) == table and len(trained) == 2
    dataclasses.replace(runner, seeds=(0, 1, 2)).table(rows)
    assert len(trained) == 3


def test_products_are_counted_once_for_each_step_of_a_loop():
    jaxpr = jax.make_jaxpr(lambda rows: jax.lax.map(lambda x: x @ np.ones((3, 7)), rows))(np.ones((5, 2, 3))).jaxpr
    assert product_flops(jaxpr) == 5 * (2 * 2 * 3 * 7)


def test_traffic_counts_an_asynchronous_collective_once():
    program = """
        %a = f32[500,1000]{1,0} all-reduce(%x)
        %b = ((bf16[250000]), bf16[1000000]) all-gather-start(%y)
        %c = bf16[1000000] all-gather-done(%b)
    """
    assert traffic(program, 4) == {"all-reduce": {"count": 1, "sent_mb": 3}, "all-gather": {"count": 1, "sent_mb": 1.5}}


@pytest.mark.slow
def test_the_gpu_checks_that_need_no_kernel_pass_on_a_cpu():
    assert gpu_check.check_precision("")["right"]
