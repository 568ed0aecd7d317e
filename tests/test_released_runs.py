"""Run folders as released versions wrote them. `tests/runs/NAME.json` holds what those versions predicted."""

import json
import shutil

import numpy as np
import pytest

import composite_jax as cj
from tests.support import CLASSES, ROOT, TINY, blob, records, tiny_config

CLOUDS = np.stack([blob(seed, 200, axes) for seed, axes in enumerate(CLASSES.values())])


@pytest.fixture
def format1(tmp_path):
    return shutil.copytree(ROOT / "tests/runs/format1", tmp_path / "run")


def test_format_1_predicts_as_it_did(format1, caplog):
    model, then = cj.load(format1, TINY), json.loads((ROOT / "tests/runs/format1.json").read_text())
    for head, chances in (then | {"any_pose": then["joint"]}).items():
        np.testing.assert_allclose(model.predict(CLOUDS, head), chances, atol=1e-4)
    assert "Repeat the train command" in caplog.text


def test_format_1_gains_the_default_head_and_trains_on(format1, pack):
    before = records(format1)
    cj.train(tiny_config(pack, train__epochs=6), format1, TINY)
    assert records(format1) == before and cj.load(format1, TINY).default_head.scorer is not None
    cj.train(tiny_config(pack, train__epochs=7), format1, TINY)
    assert records(format1)[:6] == before and records(format1)[6]["loss"] < before[0]["loss"]
