"""Run folders as released versions wrote them. `tests/runs/NAME.json` holds what those versions predicted."""

import json
import shutil

import numpy as np
import pytest

import composite_jax as cj
from composite_jax.config import flatten, make_config
from composite_jax.runs.migrations import ADDED_SETTINGS
from tests.released import CLOUDS, MESH, TURNED, segmenter_config, write_labelled_scans
from tests.support import ROOT, TINY, records, tiny_config


def answers(name):
    return json.loads((ROOT / f"tests/runs/{name}.json").read_text())


@pytest.fixture
def format1(tmp_path):
    return shutil.copytree(ROOT / "tests/runs/format1", tmp_path / "run")


def test_format_1_predicts_as_it_did(format1, caplog):
    model, then = cj.load(format1, TINY), answers("format1")
    for head, chances in (then | {"any_pose": then["joint"]}).items():
        np.testing.assert_allclose(model.predict(CLOUDS, head), chances, atol=1e-4)
    assert "Repeat the train command" in caplog.text


def test_format_1_gains_the_default_head_and_trains_on(format1, pack):
    before = records(format1)
    cj.train(tiny_config(pack, train__epochs=6), format1, TINY)
    assert records(format1) == before and cj.load(format1, TINY).weights.any_pose.search.scorer is not None
    cj.train(tiny_config(pack, train__epochs=7), format1, TINY)
    assert records(format1)[:6] == before and records(format1)[6]["loss"] < before[0]["loss"]


def test_a_format_2_classifier_answers_as_it_did():
    model, then = cj.load(ROOT / "tests/runs/format2_classifier", TINY), answers("format2_classifier")
    shapes = [*CLOUDS, *TURNED, MESH]
    assert model.poses(shapes).unfamiliar.tolist() == then.pop("unfamiliar")
    np.testing.assert_allclose(model.embed(shapes), then.pop("embeddings"), atol=1e-4)
    for head, chances in then.items():
        np.testing.assert_allclose(model.predict(shapes, head), chances, atol=1e-4)


def test_a_format_2_segmenter_answers_as_it_did():
    model = cj.load(ROOT / "tests/runs/format2_segmenter", TINY)
    for head, labels in answers("format2_segmenter").items():
        assert [model.segment(shape, head=head).tolist() for shape in (CLOUDS[2], TURNED[2], MESH)] == labels


def test_every_later_setting_has_a_value_for_the_first_format():
    first = flatten(json.loads((ROOT / "tests/runs/format1/config.json").read_text()))
    assert {*first, *ADDED_SETTINGS} == set(flatten(make_config({})))


def assert_same_scores(results, name):
    then = json.loads((ROOT / f"tests/runs/{name}/results.json").read_text())
    for rotation, scores in then.items():
        assert results[rotation]["shapes"] == scores["shapes"]
        for head, own in scores["heads"].items():
            assert results[rotation]["heads"][head]["accuracy"] == pytest.approx(own["accuracy"], abs=0.003)


def test_a_format_2_classifier_is_scored_reprinted_and_resumed(pack, tmp_path):
    workdir = shutil.copytree(ROOT / "tests/runs/format2_classifier", tmp_path / "run")
    before = records(workdir)
    assert_same_scores(cj.evaluate(workdir, pack, backbones=TINY), "format2_classifier")
    assert_same_scores(cj.train(tiny_config(pack, train__epochs=6), workdir, TINY).results, "format2_classifier")
    cj.train(tiny_config(pack, train__epochs=7), workdir, TINY)
    assert records(workdir)[:6] == before and records(workdir)[6]["loss"] < before[0]["loss"]


def test_a_format_2_segmenter_keeps_its_split_and_learns_of_the_copies_in_it(tmp_path):
    workdir = shutil.copytree(ROOT / "tests/runs/format2_segmenter", tmp_path / "run")
    results = cj.train(segmenter_config(write_labelled_scans(tmp_path / "scans")), workdir, TINY).results
    assert_same_scores(results, "format2_segmenter")
    assert results["none"]["training_copies"] > 0 and cj.evaluate(workdir, backbones=TINY) == results
