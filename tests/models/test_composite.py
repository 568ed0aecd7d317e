import jax
import numpy as np
import pytest
from flax import linen as nn

import composite_jax as cj
from composite_jax import models, testing
from experiments.blank_step import blank_network
from tests.support import TINY, blob, parameter_count

KEY = jax.random.key(0)


@pytest.mark.parametrize(("variant", "count"), [("", 1_255_256), (":regular", 716_232), (":invariant", 651_880)])
def test_the_papers_models_have_their_parameter_counts(variant, count):
    assert parameter_count(blank_network(cj.load_config(f"modelnet40{variant}"), 40).module) == count


@pytest.mark.parametrize("rich", [False, True])
def test_only_the_invariant_branch_is_invariant(rich):
    invariant = models.RIBaseline((16, 16), (2, 4), (8, 8), (8,), rich)
    module, points = models.Composite(models.Head(3), TINY["tiny_regular"], invariant), blob(0)[None]
    variables = jax.jit(module.init)(KEY, points)
    testing.assert_rotation_invariant(lambda p: module.apply(variables, p).embeddings["invariant"], points, KEY)
    with pytest.raises(AssertionError, match="exceed"):
        testing.assert_rotation_invariant(lambda p: module.apply(variables, p).embeddings["regular"], points, KEY)


def test_backbones_return_levels_from_fine_to_coarse():
    points = blob(0, 512)[None]
    for name in ("pointmlp_small", "ri_small"):
        backbone = models.BACKBONES[name]()
        encoding, _ = jax.eval_shape(lambda b=backbone: b.init_with_output(KEY, models.Clouds(points, points), False))
        sizes = [(level.points.shape[1], level.features.shape[1]) for level in encoding.levels]
        assert sizes == [(512, 512), (128, 128), (64, 64), (16, 16)]


def test_shared_searches_give_each_branch_its_own_answer():
    points = np.stack([blob(0), blob(1)])
    clouds, searches = models.Clouds(points, points), [models.Search(64, 128, 4), models.Search(16, 128, 12)]
    shared = clouds.sharing(searches)
    assert len(shared.found) == 1
    for search in searches:
        np.testing.assert_array_equal(shared.neighbours(search), clouds.neighbours(search))


def test_a_module_of_ones_own_is_a_backbone():
    class PointNet(nn.Module):
        @nn.compact
        def __call__(self, clouds, train):
            return models.Encoding(nn.Dense(5)(clouds.points).max(1))

    module = models.Composite(models.Head(3), PointNet(), TINY["tiny_invariant"])
    outputs, _ = jax.eval_shape(module.init_with_output, KEY, blob(0)[None])
    assert outputs.embeddings["regular"].shape == (1, 5)
    assert {head: logits.shape for head, logits in outputs.heads.items()} == dict.fromkeys(
        ["joint", "regular", "invariant"], (1, 3)
    )


def test_too_few_points_for_a_backbone_names_the_setting():
    with pytest.raises(cj.InputError, match=r"data\.points"):
        parameter_count(models.Composite(models.Head(3), models.PointMLP()), points=64)
