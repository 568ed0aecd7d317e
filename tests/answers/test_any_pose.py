import shutil

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.answers.evidence import Evidence
from composite_jax.answers.mixture import UNCALIBRATED
from composite_jax.data.example import Example, ShapeValues
from composite_jax.inference.export import export
from composite_jax.tasks.metrics import calibration_error
from composite_jax.training.calibration import _threshold
from tests.support import CLASSES, TINY, blob, command, rotation, tiny_config, write_pack

LABELS = np.arange(60) % 3
UPRIGHT = np.stack([blob([7, row], 96, list(CLASSES.values())[label]) for row, label in enumerate(LABELS)])
TURNED = np.stack([cloud @ rotation(row).T for row, cloud in enumerate(UPRIGHT)]).astype(np.float32)


def accuracy(model, clouds, head="any_pose"):
    return (model.predict(clouds, head).argmax(1) == LABELS).mean()


def test_rotation_costs_the_default_head_nothing_and_the_regular_head_much(model):
    assert accuracy(model, UPRIGHT) > 0.95 and accuracy(model, TURNED) > 0.95
    assert accuracy(model, TURNED, "regular") < 0.8


def test_unfamiliar_poses_are_found_and_undone(model):
    upright, turned = model.poses(UPRIGHT), model.poses(TURNED)
    assert upright.unfamiliar.mean() < 0.25 and turned.unfamiliar.mean() > 0.7
    assert (upright.rotations[~upright.unfamiliar] == np.eye(3)).all()
    rods = turned.unfamiliar & (LABELS == 2)
    heights = [np.ptp(cloud[rods][..., 2], axis=1) for cloud in (TURNED @ turned.rotations.mT, UPRIGHT, TURNED)]
    np.testing.assert_allclose(heights[0], heights[1], rtol=0.1)
    assert np.abs(heights[2] / heights[1] - 1).max() > 0.3


def test_few_upright_shapes_are_re_posed_after_training_on_a_few_dozen(model):
    assert model.poses(UPRIGHT).unfamiliar.mean() < 0.08


def test_predict_names_an_unfamiliar_pose_in_its_note(model, tmp_path, caplog, capsys):
    row = np.flatnonzero(model.poses(TURNED).unfamiliar & ~model.poses(UPRIGHT).unfamiliar)[0]
    np.save(tmp_path / "upright", UPRIGHT[row])
    np.save(tmp_path / "turned", TURNED[row])
    assert command("predict", tmp_path, model=model) == 0
    assert "turned.npy lies in an unfamiliar pose" in caplog.text and "upright.npy" not in caplog.text
    header, turned, upright = capsys.readouterr().out.splitlines()
    assert header == "file,label,probability,note" and "re-posed" in turned and "re-posed" not in upright


def test_a_shapes_answer_does_not_depend_on_the_poses_in_its_batch(model):
    """An accelerator takes whole batches."""
    clouds = [*UPRIGHT[:3], *TURNED[:3]]
    prepared = [model.info.preprocessor(cj.Shape(cloud.astype(float))) for cloud in clouds]
    examples = [Example(one.values, ShapeValues(radius=np.float32(one.placement.radius))) for one in prepared]
    together = jax.jit(model.as_function())(jax.tree.map(lambda *rows: np.stack(rows), *examples))
    assert 0 < together.unfamiliar.sum() < 6
    np.testing.assert_allclose(together.probabilities, model.predict(clouds), atol=1e-4)


def test_the_export_re_poses_too(model, tmp_path):
    export(model, tmp_path / "model")
    exported = jax.export.deserialize(bytearray((tmp_path / "model").read_bytes())).call(TURNED[:12])
    np.testing.assert_allclose(exported, model.predict(TURNED[:12]), atol=2e-3)
    assert np.abs(exported - model.predict(TURNED[:12], "joint")).max() > 0.1


def test_one_of_the_papers_heads_can_be_exported(model, tmp_path):
    export(model, tmp_path / "model", "joint")
    exported = jax.export.deserialize(bytearray((tmp_path / "model").read_bytes())).call(TURNED[:12])
    np.testing.assert_allclose(exported, model.predict(TURNED[:12], "joint"), atol=2e-3)


def test_calibration_undoes_label_smoothing(model):
    errors = {}
    for head in ("any_pose", "joint"):
        chances = model.predict(UPRIGHT, head)
        errors[head] = calibration_error(chances.max(1), chances.argmax(1) == LABELS)
    assert errors["any_pose"] < 0.08 < errors["joint"]


def test_a_few_validation_shapes_do_not_raise_the_threshold():
    rotated = np.full(100, -9.0)
    assert _threshold(np.arange(101.0), rotated) == pytest.approx(8) and _threshold(np.arange(6.0), rotated) == -9


def test_calibration_error_by_hand():
    confidence, right = np.array([0.9, 0.9, 0.5, 0.5, 1.0]), np.array([True, False, True, True, True])
    assert calibration_error(confidence, right) == pytest.approx((0.8 + 1.0) / 5)


@pytest.mark.slow
def test_few_upright_shapes_are_re_posed(tmp_path):
    pack = write_pack(tmp_path / "pack", sizes=[("train", 600), ("test", 300)])
    results = cj.train(tiny_config(pack, train__epochs=2), tmp_path / "run", TINY).results
    assert results["none"]["unfamiliar_poses"] < 0.08 and results["so3"]["unfamiliar_poses"] > 0.7


@pytest.mark.slow
def test_shapes_without_a_common_pose_are_never_re_posed(tmp_path):
    pack = write_pack(tmp_path / "pack", sizes=[("train", 120), ("test", 12)])
    arrays = dict(np.load(pack / "train.npz"))
    arrays["points"] = np.stack([cloud @ rotation(100 + row).T for row, cloud in enumerate(arrays["points"])])
    np.savez(pack / "train.npz", **arrays)
    cj.train(tiny_config(pack, train__epochs=4), tmp_path / "run", TINY)
    model = cj.load(tmp_path / "run", TINY)
    assert not model.poses(TURNED).unfamiliar.any() and accuracy(model, TURNED) > 0.9


@pytest.mark.parametrize("change", [{"augment__rotation": "so3"}, {"model__regular": ""}])
@pytest.mark.slow
def test_a_network_that_ignores_pose_gets_no_scorer(pack, tmp_path, change):
    cj.train(tiny_config(pack, train__epochs=1, **change), tmp_path, TINY)
    assert cj.load(tmp_path, TINY).weights.any_pose.search.scorer is None


@pytest.mark.slow
def test_a_regular_backbone_alone_is_re_posed_without_validation_shapes(pack, tmp_path):
    cj.train(tiny_config(pack, model__invariant="", data__validation_fraction=0.0), tmp_path, TINY)
    model = cj.load(tmp_path, TINY)
    assert accuracy(model, TURNED) > accuracy(model, TURNED, "joint") + 0.15


def test_a_damaged_head_is_explained(run, tmp_path):
    copy = shutil.copytree(run.workdir, tmp_path / "copy")
    (copy / "any_pose.msgpack").write_bytes((copy / "any_pose.msgpack").read_bytes()[:999])
    with pytest.raises(cj.InputError, match="is damaged"):
        cj.load(copy, TINY)


def test_branches_that_flatly_disagree_still_give_probabilities():
    sure = np.float32([[[500, 0], [500, 0]]])
    votes = {"joint": sure, "regular": sure, "invariant": -sure}
    evidence = Evidence(votes, np.zeros((1, 2)), np.array([True]), np.eye(3)[None], {})
    np.testing.assert_allclose(np.exp(UNCALIBRATED.logits(evidence)), [[1, 0]], atol=1e-6)
