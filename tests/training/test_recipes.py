import numpy as np
import pytest

from composite_jax.config import make_config
from composite_jax.data.example import Example, ShapeValues
from composite_jax.tasks import Classification
from composite_jax.tasks.metrics import classification_scores
from composite_jax.training.losses import composite_loss
from composite_jax.training.optimizers import build_optimizer, learning_rate

TASK, BATCH = Classification(("a", "b", "c")), Example(None, ShapeValues(np.array([0])))
LOGITS = np.log([[0.5, 0.3, 0.2]])


@pytest.mark.parametrize(("others_only", "targets"), [(True, [0.7, 0.15, 0.15]), (False, [0.8, 0.1, 0.1])])
def test_both_kinds_of_smoothing(others_only, targets):
    settings = make_config({"loss.smoothing": 0.3, "loss.smooth_others_only": others_only}).loss
    assert composite_loss(TASK, {"joint": LOGITS}, BATCH, settings) == pytest.approx(-LOGITS[0] @ targets)


def test_heads_are_weighted():
    heads = {"joint": LOGITS, "regular": LOGITS[:, ::-1], "invariant": LOGITS * 0}
    loss = composite_loss(TASK, heads, BATCH, make_config({"loss.regular": 0.5, "loss.invariant": 2.0}).loss)
    assert loss == pytest.approx(np.log(2) + 0.5 * np.log(5) + 2 * np.log(3))


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("steps", {0: 1, 199: 1, 200: 0.7, 400: 0.49}),
        ("cosine", {0: 0.2, 25: 0.4, 100: 1, 550: 0.55, 1000: 0.1}),
        ("one_cycle", {0: 0.2, 25: 0.31716, 100: 1, 550: 0.55, 1000: 0.1}),
    ],
)
def test_schedules(schedule, rates):
    values = dict(schedule=schedule, epochs=100, learning_rate=1, first_rate=0.2, last_rate=0.1, warmup_fraction=0.1)
    rate = learning_rate(make_config({f"train.{key}": value for key, value in values.items()}).train, 10)
    assert {step: float(rate(step)) for step in rates} == pytest.approx(rates, rel=1e-4)


@pytest.mark.parametrize(("name", "change"), [("sgd", -0.2), ("adam", -1), ("adamw", -0.2)])
def test_weight_decay_is_coupled_except_in_adamw(name, change):
    values = dict(optimizer=name, learning_rate=1, weight_decay=0.1, decay_vectors=False)
    optimizer = build_optimizer(make_config({f"train.{key}": value for key, value in values.items()}).train, 10)
    params = [np.full((1, 1), 2.0), np.full(1, 2.0)]
    updates, _ = optimizer.update([p * 0 for p in params], optimizer.init(params), params)
    assert [update.item() for update in updates] == pytest.approx([change, 0], rel=1e-4)


def test_mean_class_accuracy_skips_absent_classes():
    scores = classification_scores(np.array([0, 0, 0, 2]), np.array([0, 0, 1, 2]), 4)
    assert scores == pytest.approx({"accuracy": 3 / 4, "mean_class_accuracy": 5 / 6})
