import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax import geometry, models, testing
from experiments.blank_step import blank_network
from tests.support import TINY, blob, parameter_count, records, tiny_config

KEY = jax.random.key(0)
POINTS = blob(4, 64)[None]
NET = models.SE3Net((models.Ball(48, 0.6, 12), models.Ball(32, 0.8, 12), models.Ball(8, 1.5, 8)), (4, 6), (1, 0))


def initialised(backbone, **fields):
    module = models.Composite(models.Head(3, ()), invariant=backbone.clone(layer_scale=1.0), **fields)
    return module, jax.jit(module.init)(KEY, POINTS)


@pytest.mark.parametrize(
    ("config", "info", "count"),
    [
        ("modelnet40:se3", (40,), 60_433_632 + 21_544),
        ("modelnet40:se3,standard", (40,), 60_450_376),
        ("custom:se3_segmenter", (1, 20), 7_691_424 + 1_561_204),
        ("custom:se3_segmenter,standard", (1, 20), 9_248_596),
    ],
)
def test_the_papers_networks_have_their_parameter_counts(config, info, count):
    assert parameter_count(blank_network(cj.load_config(config), *info).module, 4096) == count


def test_the_layer_is_equivariant_and_the_standard_convolution_is_not():
    features = jax.random.normal(KEY, (1, 64, 1, 3)).repeat(4, 2)

    def vectors(points, oriented):
        """Each frame's outputs as coordinates in that frame, summed: one vector per point."""
        neighbours, distances = geometry.knn(points, points, 12)
        frames = geometry.pca_frames(points, neighbours) if oriented else np.tile(np.eye(3, dtype="f4"), (64, 4, 1, 1))
        arrays = (x[None] for x in (points, frames, points, frames, neighbours, distances < 0.5))
        output, _ = models.SE3Conv(3).init_with_output(KEY, features, models.Neighbourhoods(*arrays, 0.5, oriented))
        return jax.numpy.einsum("nfxy,nfy->nx", frames, output[0])

    testing.assert_rotation_equivariant(lambda points: vectors(points, True), POINTS[0], KEY)
    with pytest.raises(AssertionError, match="exceed"):
        testing.assert_rotation_equivariant(lambda points: vectors(points, False), POINTS[0], KEY)


@pytest.mark.parametrize("decoder_width", [0, 1], ids=["classifier", "segmenter"])
def test_networks_are_invariant_with_four_frames_and_the_standard_ones_are_not(decoder_width):
    def check(backbone):
        module, variables = initialised(backbone, decoder_width=decoder_width)
        # The bias is left out, or it would hide small features.
        variables["params"]["head"]["output"]["bias"] *= 0
        testing.assert_rotation_invariant(lambda p: module.apply(variables, p).logits, POINTS, KEY, rotations=4)

    check(NET)
    with pytest.raises(AssertionError, match="exceed"):
        check(NET.clone(frames="none"))


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "family"), [("pca_up", "up"), ("global", "so3")])
def test_other_frames_have_their_own_invariance(frames, family):
    module, variables = initialised(NET.clone(frames=frames, up_axis=1))
    embed = jax.jit(lambda points: module.apply(variables, points).embeddings["invariant"])
    turned = geometry.rotate(POINTS, geometry.sample_rotation(KEY, family, 1))
    scale = np.abs(embed(POINTS)).max()
    assert np.abs(embed(turned) - embed(POINTS)).max() < 1e-4 * scale
    assert np.abs(embed(POINTS * np.float32([1, 0.5, 1])) - embed(POINTS)).max() > 1e-3 * scale


@pytest.mark.slow
@pytest.mark.parametrize("frames", ["pca", "random", "random_up"])
def test_sampled_frames_change_only_with_the_key(frames):
    module, variables = initialised(NET.clone(frames=frames, test_frames=1))
    logits = jax.jit(lambda rngs: module.apply(variables, POINTS, rngs=rngs).logits)
    assert not np.array_equal(logits({"frames": KEY}), logits({"frames": jax.random.key(1)}))


@pytest.mark.parametrize(("radius", "share"), [(1e-3, 0), (9.0, 1)])
def test_overflow_is_reported(radius, share):
    backbone = models.SE3Net((models.Ball(32, radius, 4), models.Ball(16, radius, 4)), (4,), (0,))
    clouds = models.Clouds(POINTS, POINTS)

    def overflow():
        return backbone.apply(backbone.init(KEY, clouds, False), clouds, False, mutable="diagnostics")[1]

    assert jax.jit(overflow)()["diagnostics"]["neighbour_overflow"] == (share,)


@pytest.mark.slow
def test_a_composite_trains_on_mixed_frames_and_tests_in_several_passes(pack, tmp_path):
    backbones = TINY | {"tiny_invariant": NET.clone(train_frames=0)}
    run = cj.train(tiny_config(pack, test__passes=2), tmp_path, backbones)
    lines = records(tmp_path)
    assert lines[-1]["loss"] < 0.8 * lines[0]["loss"] and 0 < lines[0]["neighbour_overflow"] < 1
    assert run.results["so3"]["heads"]["invariant"] == run.results["none"]["heads"]["invariant"]
    model = cj.load(tmp_path, backbones)
    np.testing.assert_array_equal(model.predict(POINTS), model.predict(POINTS))
