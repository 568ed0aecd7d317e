import pickle

import numpy as np
import pytest
import trimesh

import composite_jax as cj
from tests.data import writers as w
from tests.support import CLASSES, TINY, blob, by_form_alone, rotation

CLOUDS = np.stack([blob(seed, 200, axes) for seed, axes in enumerate(CLASSES.values())])


def test_each_head_gives_probabilities(model):
    assert model.class_names == list(CLASSES)
    by_head = [model.predict(CLOUDS, head=head) for head in ("joint", "regular", "invariant")]
    np.testing.assert_allclose(np.sum(by_head, -1), 1, rtol=1e-5)
    assert by_head[0].argmax(1).tolist() == [0, 1, 2]
    assert not np.allclose(by_head[0], by_head[1]) and not np.allclose(by_head[1], by_head[2])


def test_prediction_agrees_with_evaluation(run, model, pack):
    test = np.load(pack / "test.npz")
    for head, scores in run.results["none"]["heads"].items():
        assert (model.predict(test["points"], head).argmax(1) == test["labels"]).mean() == scores["accuracy"]


def test_the_answer_by_form_ignores_batch_order_units_and_position(model):
    model = by_form_alone(model)
    moved = CLOUDS[1, ::-1].astype(float) * 1000 + [5e5, 5.4e6, 300]
    together = model.predict([blob(9, 70), moved, cj.Shape(CLOUDS[1])])
    np.testing.assert_allclose(together[1:], np.tile(model.predict(CLOUDS[1]), (2, 1)), atol=1e-6)


def test_embeddings_ignore_rotation_and_the_regular_head_does_not(model):
    turned = CLOUDS @ rotation(0).T
    np.testing.assert_allclose(model.embed(turned), model.embed(CLOUDS), atol=1e-4)
    assert np.abs(model.predict(turned, "regular") - model.predict(CLOUDS, "regular")).max() > 0.01


def test_few_points_give_a_warning(model, caplog):
    assert np.isfinite(model.predict([blob(0, 30)])).all()
    assert "30 distinct points" in caplog.text


@pytest.mark.parametrize(
    ("clouds", "message"),
    [
        (np.zeros((2, 3, 100)), r"Cloud 0.*\[3, 100\]"),
        ([blob(0), np.ones((99, 3))], "Cloud 1.*no extent"),
        ("no.off", "no.off"),
        (None, "not None"),
        (cj.Shape(w.VERTICES, np.array(w.POLYGONS[2:])), "must be triangles"),
    ],
)
def test_bad_input_is_named(model, clouds, message):
    with pytest.raises(cj.InputError, match=message):
        model.predict(clouds)


def test_an_unknown_head_lists_the_known_ones(model):
    with pytest.raises(cj.InputError, match="'joint', 'regular', 'invariant'"):
        model.predict(CLOUDS, head="both")


def test_a_trimesh_is_answered_as_its_file_is(model, tmp_path):
    mesh = trimesh.Trimesh(w.stretched(0), w.TRIANGLES)
    expected = model.predict(w.write(tmp_path / "mesh.off", w.off(mesh.vertices, mesh.faces)))
    np.testing.assert_allclose(model.predict(mesh), expected, atol=1e-6)


def test_a_model_can_be_sent_to_a_worker_and_predicts_in_silence(run, caplog):
    caplog.set_level("INFO", "composite_jax")
    model, cloud = cj.load(run.workdir, TINY), blob(0, 7777, CLASSES["rod"])
    expected = model.predict(cloud, "joint")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(cloud, "joint"), expected)
    assert not caplog.text
