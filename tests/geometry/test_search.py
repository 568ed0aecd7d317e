import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from composite_jax import geometry, testing
from tests.support import blob

seeds = st.integers(0, 2**32 - 1)


def lattice(seed, count):
    """Exactly representable distances, with many ties and duplicates."""
    return np.random.default_rng(seed).integers(-3, 4, (count, 3)).astype(np.float32)


def squared(a, b):
    return ((a[:, None] - b) ** 2).sum(-1)


@given(seeds, st.sampled_from([1, 37, 128]))
def test_sampling_is_greedy_with_ties_to_the_lowest_row_and_no_repeats(seed, count):
    points = lattice(seed, count)
    expected = [seed % count]
    while len(expected) < count:
        gaps = squared(points, points[expected]).min(1)
        gaps[expected] = -1
        expected.append(gaps.argmax())
    np.testing.assert_array_equal(geometry.farthest_point_sample(points, count, seed % count), expected)


def test_sampling_is_nested():
    points = blob(0, 256)
    order = np.asarray(geometry.farthest_point_sample(points, 128))
    np.testing.assert_array_equal(geometry.farthest_point_sample(points[order], 64), np.arange(64))


@given(seeds, st.sampled_from([(1, 1, 1), (5, 37, 37), (64, 100, 7), (1100, 1000, 9)]))
def test_knn_is_a_stable_sort_of_the_distances(seed, sizes):
    queries, points, k = lattice(seed, sizes[0]), lattice(seed + 1, sizes[1]), sizes[2]
    found = geometry.knn(queries, points, k)
    np.testing.assert_array_equal(found.indices, np.argsort(squared(queries, points), kind="stable")[:, :k])
    np.testing.assert_allclose(found.distances**2, np.sort(squared(queries, points))[:, :k], rtol=1e-5)


def test_knn_stays_exact_far_from_the_origin():
    points = lattice(0, 200) / 64
    np.testing.assert_array_equal(
        geometry.knn(points + 1000, points + 1000, 8).indices, geometry.knn(points, points, 8).indices
    )


def test_knn_never_holds_the_whole_distance_matrix():
    cloud = jax.ShapeDtypeStruct((50_000, 3), np.float32)
    compiled = jax.jit(lambda points: geometry.knn(points, points, 16).indices).lower(cloud).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 50_000**2 * 4 / 100


def test_searches_are_invariant_to_rotation_but_not_to_stretching():
    def search(points):
        return geometry.farthest_point_sample(points, 32), geometry.knn(points, points, 4).indices

    testing.assert_rotation_invariant(search, blob(1), jax.random.key(0), tolerance=0)
    with pytest.raises(AssertionError, match="exceed"):
        testing.assert_rotation_invariant(lambda p: search(p * np.array([1, 2, 3])), blob(1), jax.random.key(0))


def test_asking_for_too_many_points_is_an_error():
    with pytest.raises(ValueError, match="9 of 8"):
        geometry.farthest_point_sample(blob(0, 8), 9)
    with pytest.raises(ValueError, match="9 neighbours among 8"):
        geometry.knn(blob(0, 8), blob(0, 8), 9)
