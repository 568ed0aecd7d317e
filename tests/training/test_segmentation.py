import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax import models
from composite_jax.data.example import Example, PointValues
from composite_jax.tasks import Segmentation
from composite_jax.tasks.metrics import segmentation_scores
from tests.support import CLASSES, TINY, blob, tiny_config, write_pack


def test_scores_by_hand():
    truth, predicted = np.array([[0, 0, 1, 1], [0, 0, 0, 0], [2, 2, 3, 3]]), np.array([[0, 0, 0, 1], [0] * 4, [2] * 4])
    scores = segmentation_scores(truth, predicted, np.array([0, 0, 1]), [0, 2, 5], ["a", "b"])
    shapes = [(2 / 3 + 1 / 2) / 2, 1, (1 / 2 + 0 + 1) / 3]
    by_category = {"a": np.mean(shapes[:2]), "b": shapes[2]}
    assert scores.pop("category_iou") == pytest.approx(by_category)
    assert scores == pytest.approx({
        "accuracy": 9 / 12,
        "instance_miou": np.mean(shapes),
        "class_miou": np.mean(list(by_category.values())),
        "pooled_miou": (6 / 7 + 1 / 2 + 1 / 2) / 5,
        "pooled_accuracy": (1 + 1 / 2 + 1) / 5,
    })  # fmt: skip


def test_unlabelled_points_count_in_neither_loss_nor_scores():
    task, logits = Segmentation(("a",), (0, 2), (0, 1), False), np.float32([[[2, 0], [1, 0], [0, 3], [9, 0]]])
    some, only = (Example(PointValues(None, None, segments=np.array([row]))) for row in ([0, 1, 1, -1], [0, 1, 1]))
    assert task.loss(logits, some, 0.2) == pytest.approx(task.loss(logits[:, :3], only, 0.2))
    scores = segmentation_scores(task.targets(some), logits.argmax(2), np.array([0]), [0, 2], ["a"])
    assert task.accuracy(logits, some) == pytest.approx(2 / 3) and scores["accuracy"] == pytest.approx(2 / 3)
    assert scores["instance_miou"] == 0.5


def test_logits_come_back_in_the_order_of_the_input():
    module, points = models.Composite(models.Head(3), TINY["tiny_regular"], decoder_width=8), blob(0, 64)[None]
    order = np.r_[0, np.random.default_rng(0).permutation(np.arange(1, 64))]
    logits = jax.jit(lambda points: module.init_with_output(jax.random.key(0), points)[0].logits)
    np.testing.assert_allclose(logits(points[:, order]), logits(points)[:, order], atol=1e-6)
    assert np.abs(logits(points[:, order]) - logits(points)).max() > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("shapes", [36, 180])
def test_a_run_labels_every_input_point_with_the_users_labels(tmp_path, shapes):
    sizes = ("train", shapes), ("test", shapes // 3)
    pack = write_pack(tmp_path / "pack", sizes=sizes, parts=lambda points, _: np.where(points[..., 2] > 0, 700, 3))
    run = cj.train(tiny_config(pack), tmp_path / "run", TINY)
    assert run.results["none"]["instance_miou"] > 0.8 and "instance_miou" in str(run)
    model, cloud = cj.load(run.workdir, TINY), blob(5, 5000, CLASSES["rod"]).astype(float)
    cloud[7] = np.nan
    labels = model.segment(cloud * 25.4 + 1e6)
    assert labels[7] == -1 and (labels == np.where(cloud[:, 2] > 0, 700, 3)).mean() > 0.9
    with pytest.raises(cj.InputError, match="use segment"):
        model.predict([cloud])


@pytest.mark.parametrize("use_category", [True, False])
@pytest.mark.slow
def test_parts_stay_within_one_category(tmp_path, use_category):
    pack = write_pack(
        tmp_path / "pack",
        parts=lambda points, labels: 2 * labels[:, None] + (points[..., 2] > 0),
        part_offsets=lambda *_: [0, 2, 4, 6],
    )
    config = tiny_config(pack, model__use_category=use_category, model__invariant="")
    run = cj.train(config, tmp_path / "run", TINY)
    assert list(run.results["none"]["category_iou"]) == list(CLASSES) and run.results["none"]["accuracy"] > 0.7
    model, rod = cj.load(run.workdir, TINY), blob(5, 200, CLASSES["rod"])
    assert set(model.segment(rod, "ball")) <= {0, 1}
    if use_category:
        with pytest.raises(cj.InputError, match="must be told"):
            model.segment(rod)
    else:
        assert set(model.segment(rod)) == {4, 5}
