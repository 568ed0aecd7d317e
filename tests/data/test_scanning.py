"""The damage that training draws."""

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.config import NO_AUGMENTATION
from composite_jax.data import scanning
from composite_jax.data.augment import Augmentation
from composite_jax.data.preprocess import Preprocessor
from tests.support import blob

KEYS = jax.random.split(jax.random.key(0), 40)


def sphere(count):
    """Each point's segment is its row, so that it can be followed."""
    values = Preprocessor(512, "estimated")(cj.Shape(blob(0, count, (1, 1, 1)).astype(float))).values
    return values._replace(segments=np.arange(512) % min(count, 512))


def scans(cloud, monkeypatch, *kinds):
    monkeypatch.setattr(scanning, "_CHANCES", {kind: kind in kinds for kind in scanning._CHANCES})
    found = jax.device_get(jax.jit(jax.vmap(lambda key, cloud: scanning.scan(key, cloud, 2), (0, None)))(KEYS, cloud))
    return [jax.tree.map(lambda x, row=row, n=n: x[row, :n], found.cloud) for row, n in enumerate(found.distinct)]


def test_one_side_of_a_ball_is_a_cap_above_the_horizon(monkeypatch):
    cloud = sphere(3000)
    caps = [cloud.points[scan.segments] for scan in scans(cloud, monkeypatch, "side")]
    shares = [len(cap) / 512 for cap in caps]  # Half, less what a scanner loses at grazing angles.
    assert 0.4 < np.median(shares) < 0.5 and max(shares) < 0.6
    assert min(np.linalg.norm(cap.mean(0)) for cap in caps) > 0.25
    assert min(cap[:, 2].mean() for cap in caps) > -0.1 and np.linalg.norm(cloud.points.mean(0)) < 0.25


def test_a_support_lies_flat_under_the_shape_and_is_unlabelled(monkeypatch):
    for scan in scans(sphere(3000), monkeypatch, "support"):
        heights, added = scan.points[:, 2], scan.segments == -1
        assert added.sum() > 20 and np.ptp(heights[added]) < 1e-5 and heights[added][0] <= heights.min() + 1e-5
        assert (
            np.linalg.norm(scan.points, axis=1).max() == pytest.approx(1) and np.abs(scan.points.mean(0)).max() < 1e-5
        )


def test_a_small_scan_keeps_its_points(monkeypatch):
    for scan in scans(sphere(40), monkeypatch, "side", "holes", "sparse", "clutter"):
        assert scan.segments[scan.segments >= 0].tolist() == list(range(40))


def test_a_share_of_each_batch_is_damaged_and_the_rest_stays_whole():
    cloud = sphere(3000)
    augmentation = Augmentation(**{**NO_AUGMENTATION, "damage": 0.5}, up_axis=2, implementation="xla")
    batch = jax.jit(augmentation.batch, static_argnums=2)(KEYS, jax.tree.map(lambda x: np.stack([x] * 40), cloud), 128)
    whole = (batch.points == cloud.points[batch.segments]).all((1, 2))
    assert 12 <= whole.sum() <= 28
    np.testing.assert_allclose(batch.normals[whole], cloud.normals[batch.segments][whole], atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(batch.normals, axis=2), 1, atol=1e-5)
