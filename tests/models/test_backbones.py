import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import composite_jax as cj
from composite_jax import geometry, models, testing
from composite_jax.data.preprocess import Preprocessor
from experiments.blank_step import blank_network
from tests.support import TINY, blob, golden, parameter_count, rotation

KEY = jax.random.key(0)
SMALL_RICONV = models.RIConvPP((8, 8), (2, 4), (8, 8), 8, (4, 4))


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("pointmlp", 12_570_560),
        ("dgcnn", 617_856),
        ("riconvpp", 253_504),
        ("pointbert", 21_858_816),
        ("pointgpt_s", 21_791_104),
        ("pointgpt_b", 91_494_144),
        ("pointgpt_l", 309_275_648),
    ],
)
def test_backbones_have_their_parameter_counts(name, count):
    points = jax.ShapeDtypeStruct((1, 1024, 3), np.float32)
    variables = jax.eval_shape(lambda p: models.BACKBONES[name]().init(KEY, models.Clouds(p, p), False), points)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == count


def test_riconvs_segmenter_has_its_parameter_count():
    module = blank_network(cj.load_config("shapenetpart:invariant"), 16, 50).module
    assert parameter_count(module, 2048) == 246_720 + 1_311_616 + 25_266


def test_riconv_ignores_rotation_and_translation_unless_the_normals_stay_behind():
    module, points = models.Composite(models.Head(3), invariant=SMALL_RICONV), blob(0)[None]
    variables = jax.jit(module.init)(KEY, points)
    embed = jax.jit(lambda points, normals: module.apply(variables, points, normals).embeddings["invariant"])
    normals = geometry.estimate_normals(points[0])[None]
    testing.assert_rotation_invariant(lambda cloud: embed(cloud[0] + 0.5, cloud[1]), (points, normals), KEY)
    np.testing.assert_allclose(embed(points + 0.5, normals), embed(points, normals), atol=1e-5)
    assert np.abs(embed(np.float32(points @ rotation(0)), normals) - embed(points, normals)).max() > 1e-3


@pytest.mark.parametrize("decoder_width", [0, 8], ids=["classes", "parts"])
@pytest.mark.parametrize(
    ("first", "second", "fusion"),
    [
        ("pointbert_small", "dgcnn_small", "sum"),
        ("pointgpt_small", "riconvpp", "attention"),
        ("pointmlp_small", "se3_small", "concatenate"),
    ],
)
def test_any_two_backbones_pair_up_with_scalars(first, second, fusion, decoder_width):
    both = (models.BACKBONES[name]() for name in (first, second))
    module = models.Composite(models.Head(5), *both, fusion, (16,), decoder_width=decoder_width)
    points = jax.ShapeDtypeStruct((2, 512, 3), np.float32)
    outputs, _ = jax.eval_shape(lambda p: module.init_with_output(KEY, p, p, p[..., :2], train=True), points)
    assert {logits.shape for logits in outputs.heads.values()} == {(2, 512, 5) if decoder_width else (2, 5)}


@pytest.mark.parametrize("fusion", ["concatenate", "sum", "attention"])
def test_the_joint_head_hears_both_branches_and_each_own_head_one(fusion):
    module = models.Composite(models.Head(3, (8,)), *TINY.values(), fusion)
    features = {"regular": jax.random.normal(KEY, (2, 12)), "invariant": jax.random.normal(KEY, (2, 20))}

    def slopes(head):
        variables = module.init(KEY, features, method="classify")
        return jax.grad(lambda x: module.apply(variables, x, method="classify").heads[head][0].sum())(features)

    joint, own = jax.jit(lambda: (slopes("joint"), slopes("regular")))()
    assert joint["regular"][0].any() and joint["invariant"][0].any() and not joint["regular"][1].any()
    assert own["regular"].any() and not own["invariant"].any()


@pytest.mark.parametrize(
    "name",
    [
        "pointmlp_small",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("ri_small", "dgcnn_small", "riconvpp", "pointbert_small", "pointgpt_small", "se3_small")
        ),
    ],
)
def test_a_tiny_cloud_does_not_swamp_its_batchs_statistics(name):
    def variances(counts):
        clouds = [Preprocessor(512)(cj.Shape(blob(seed, n).astype(float))).values for seed, n in enumerate(counts)]
        changed = apply(*(np.stack([cloud[field] for cloud in clouds]) for field in range(2)))
        return np.array([values.mean() for path, values in flatten_dict(changed).items() if path[-1] == "var"])

    @jax.jit
    def apply(points, normals):
        module = models.Composite(models.Head(3), models.BACKBONES[name]())
        blank = module.init(KEY, points, normals)
        blank["batch_stats"] = jax.tree.map(jnp.zeros_like, blank["batch_stats"])
        keys = {"dropout": KEY, "frames": KEY}
        return module.apply(blank, points, normals, train=True, mutable=["batch_stats"], rngs=keys)[1]

    ratios = variances([600] * 6 + [16, 30]) / variances([600] * 8)
    assert len(ratios) > 1 and ratios.max() < 10


@pytest.mark.torch
@pytest.mark.parametrize("name", ["pointmlp_elite", "pointmlp", "dgcnn", "riconvpp", "pointbert", "pointgpt_s"])
def test_the_pytorch_baselines_are_the_authors_networks(reference, name):
    torch = pytest.importorskip("torch")
    from experiments.torch_backbones import MODELS

    meta, arrays, state = golden(reference, name)
    model = MODELS[name]().eval()
    model.load_state_dict({key: torch.tensor(state[key]).reshape(t.shape) for key, t in model.state_dict().items()})
    order = np.stack([geometry.farthest_point_sample(points, 1024) for points in arrays["points"]])[..., None]
    with torch.no_grad():
        logits = model(*(torch.tensor(np.take_along_axis(arrays[key], order, 1)) for key in ("points", "normals")))
    np.testing.assert_allclose(logits, arrays["logits"], rtol=0, atol=meta["tolerance"]["logits"])
