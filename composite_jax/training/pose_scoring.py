"""Training the pose scorer. It sees rotated shapes, which the backbones never do."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from composite_jax import geometry
from composite_jax.answers import views
from composite_jax.answers.pose_scorer import PoseScorer, scorer_loss
from composite_jax.data.augment import Augmentation
from composite_jax.data.dataset import Split
from composite_jax.data.example import PointValues
from composite_jax.geometry.rotations import CUBE_TURNS

_BATCH, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS, _MOST_SHAPES = 32, 20, 170, 8000, 20_000
_RATE, _DECAY = 4e-3, 0.1
# The frame of each pose that a shape is shown in: the three candidates, its own first, and a random one.
_FRAMES = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3])


def new_scorer(classes: int, seed: int) -> Any:
    return jax.jit(PoseScorer(classes).init)(jax.random.key(seed), np.zeros(views.VIEW_SIZE, np.float32))


def train_scorer(shapes: Split, augmentation: Augmentation, classes: int, seed: int) -> Any:
    """Returns the variables of a `PoseScorer`, for which the poses of training are those that `augmentation` gives."""
    shapes, stored = shapes.thinned(_MOST_SHAPES), shapes.columns.per_point
    data = PointValues(*(values[shapes.rows, : views.VIEW_POINTS] for values in (stored.points, stored.normals)))
    steps = int(np.clip(_EPOCHS * len(shapes) // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    optimizer = optax.adamw(optax.warmup_cosine_decay_schedule(0, _RATE, steps // 20, steps), weight_decay=_DECAY)
    augmentation, few = dataclasses.replace(augmentation, shift=0.0), steps == _FEWEST_STEPS

    @jax.jit
    def fit(scorer: Any, data: PointValues, labels: Array, key: Array) -> Any:
        def step(state: tuple[Any, Any], key: Array) -> tuple[tuple[Any, Any], None]:
            keys = jax.random.split(key, _BATCH + 1)
            rows = jax.random.randint(keys[0], (_BATCH,), 0, len(labels))
            clouds = PointValues(data.points[rows], data.normals[rows])
            pictures = jax.vmap(lambda key, cloud: _pictures(key, cloud, augmentation, few))(keys[1:], clouds)
            gradients = jax.grad(lambda v: scorer_loss(PoseScorer(classes).apply(v, pictures), labels[rows]))(state[0])  # type: ignore[arg-type]
            updates, moments = optimizer.update(gradients, state[1], state[0])
            return (optax.apply_updates(state[0], updates), moments), None

        return lax.scan(step, (scorer, optimizer.init(scorer)), jax.random.split(key, steps))[0][0]

    return jax.device_get(fit(new_scorer(classes, seed), data, shapes.categories, jax.random.key(seed)))


def _pictures(key: Array, cloud: PointValues, augmentation: Augmentation, few: bool) -> Array:
    """Returns views `[K, VIEW_SIZE]` of one cloud: in a pose of training, then in others that a search meets."""
    augment_key, frame_key, turn_key = jax.random.split(key, 3)
    if augmentation.damage:
        cloud = augmentation.damaged(augment_key, cloud).cloud
    if few:  # Or the scorer would know each shape by where its points happen to lie, and doubt every new one.
        rows = jax.random.choice(jax.random.fold_in(frame_key, 1), len(cloud.points), cloud.points.shape[:1])
        cloud = jax.tree.map(lambda values: values[rows], cloud)
    cloud = augmentation(augment_key, cloud)
    found = views.candidate_frames(cloud.points, cloud.normals)
    frames = jnp.concatenate([found, geometry.random_rotation(frame_key, (1,))])
    pictures = jax.vmap(views.view, (None, None, 0))(cloud.points, cloud.normals, frames)
    turns = jax.random.randint(turn_key, _FRAMES.shape, (_FRAMES == 0).astype(int), len(CUBE_TURNS))
    return views.turned_views(pictures[_FRAMES], turns.at[0].set(0))
