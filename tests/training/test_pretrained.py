import argparse

import chex
import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax import models, recipes
from composite_jax.config import make_config
from composite_jax.models.build import build_network
from composite_jax.models.pretrained.torch_weights import backbone_from_torch
from composite_jax.training import loop
from composite_jax.training.plan import make_plan
from composite_jax.training.pretrained import with_pretrained
from tests.support import TINY, blob, golden, records, tiny_config, write_pack


def frozen_config(pack, run, **changes):
    config = tiny_config(pack, model__regular_weights=str(run.workdir), model__invariant_weights=str(run.workdir))
    config.update_from_flattened_dict({**recipes.NO_AUGMENTATION, "model.frozen": True, **changes})
    return config


@pytest.mark.parametrize("shift", [0.0, 0.1])
@pytest.mark.slow
def test_frozen_backbones_stay_as_they_were_and_heads_learn(run, model, pack, tmp_path, monkeypatch, shift):
    calls, real = [], loop.embedded
    monkeypatch.setattr(loop, "embedded", lambda *arguments: calls.append(1) or real(*arguments))
    frozen = cj.train(frozen_config(pack, run, **{"augment.shift": shift}), tmp_path, TINY)
    variables = cj.load(tmp_path, TINY).weights.variables
    for kind in ("params", "batch_stats"):
        for branch in ("regular", "invariant"):
            chex.assert_trees_all_equal(variables[kind][branch], model.weights.variables[kind][branch])
    assert frozen.results["none"]["accuracy"] > 0.9 and records(tmp_path)[-1]["loss"] < records(tmp_path)[0]["loss"]
    assert len(calls) == (shift == 0)


@pytest.mark.slow
def test_decoders_train_on_frozen_backbones(run, tmp_path):
    pack = write_pack(tmp_path / "pack", parts=lambda points, _: points[..., 2] > 0)
    config = frozen_config(pack, run, **{"train.min_steps_per_epoch": 30})
    assert cj.train(config, tmp_path / "run", TINY).results["none"]["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"model.regular_weights": ""}, "need trained weights"), ({"model.regular_weights": "no.pth"}, "no such file")],
)
def test_frozen_backbones_need_weights(run, pack, tmp_path, changes, message):
    with pytest.raises(cj.InputError, match=message):
        cj.train(frozen_config(pack, run, **changes), tmp_path, TINY)


@pytest.mark.parametrize(("setting", "same"), [("auto", True), ("y", False)])
def test_a_backbone_gets_its_data_in_the_axes_that_it_learnt(run, model, pack, tmp_path, setting, same):
    config = frozen_config(pack, run, **{"data.up_axis": "y", "model.regular_up_axis": setting})
    plan = make_plan(config, str(tmp_path))
    modules = model.network.module, build_network(plan.config.model, 64, plan.info, TINY).module
    learnt, now = (
        jax.jit(module.apply)(model.weights.variables, blob(0)[None][..., axes]).embeddings["regular"]
        for module, axes in zip(modules, ([0, 1, 2], [0, 2, 1]), strict=True)
    )
    assert np.allclose(learnt, now, atol=1e-4) == same


def test_published_weights_expect_y_up(pack, tmp_path):
    (tmp_path / "best.pth").touch()
    plan = make_plan(tiny_config(pack, model__regular_weights=str(tmp_path / "best.pth")), str(tmp_path / "run"))
    assert build_network(plan.config.model, 64, plan.info, TINY).module.regular_axes == (0, 2, 1)


def zeros_for(name):
    points = jax.ShapeDtypeStruct((1, 1024, 3), np.float32)
    shapes = jax.eval_shape(
        lambda p: models.BACKBONES[name]().init(jax.random.key(0), models.Clouds(p, p), False), points
    )
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)


@pytest.mark.parametrize(
    ("name", "prefix", "others", "absent"),
    [
        (
            "pointbert",
            "transformer_q.",
            ["transformer_k.norm.bias", "queue", "transformer_q.lm_head.bias"],
            ("cls_head",),
        ),
        ("pointgpt_s", "GPT_Transformer.", [], ("cls_token", "cls_pos", "blocks.cls_")),
    ],
)
def test_pre_training_and_fine_tuned_layouts_give_the_same_blocks(reference, name, prefix, others, absent):
    state, fresh = golden(reference, name)[2], zeros_for(name)
    early = {f"module.{prefix}{key}": value for key, value in state.items() if not key.startswith(absent)}
    early |= dict.fromkeys(others, np.zeros(1))
    tuned = backbone_from_torch(name, state, fresh)["params"]
    chex.assert_trees_all_equal(tuned, cj.from_torch(name, state)[1]["params"]["regular"])
    chex.assert_trees_all_equal(backbone_from_torch(name, early, fresh)["params"]["block_11"], tuned["block_11"])
    with pytest.raises(cj.InputError, match=r"1 unexpected \(stray\)"):
        backbone_from_torch(name, early | {"stray": np.zeros(1)}, fresh)


@pytest.mark.torch
def test_a_checkpoint_file_loads_and_one_with_code_does_not(reference, tmp_path):
    torch = pytest.importorskip("torch")
    state = golden(reference, "riconvpp")[2]
    contents = {"model_state_dict": {key: torch.tensor(value) for key, value in state.items()}, "acc": np.float64(0.9)}
    settings = make_config({"model.invariant": "riconvpp", "model.invariant_weights": str(tmp_path / "best.pth")}).model
    fresh = {kind: {"invariant": tree} for kind, tree in zeros_for("riconvpp").items()}
    torch.save(contents, tmp_path / "best.pth")
    expected = cj.from_torch("riconvpp", state)[1]
    chex.assert_trees_all_equal(
        with_pretrained(fresh, settings), {k: {"invariant": t["invariant"]} for k, t in expected.items()}
    )
    torch.save(contents | {"args": argparse.Namespace()}, tmp_path / "best.pth")
    with pytest.raises(cj.InputError, match="plain tensors"):
        with_pretrained(fresh, settings)
