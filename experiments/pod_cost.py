"""Compiles a config's training step for H100s without one, and prints its memory and traffic as a JSON line.

    python -m experiments.pod_cost modelnet40 --devices 8 --batch 256 train.shard_state=True

It also lowers the step for a TPU. Compiling needs `pip install jax-cuda13-plugin nvidia-cuda-nvcc`.
"""

import argparse
import ast
import collections
import math
import re

import jax
import numpy as np
from jax.sharding import Mesh

import composite_jax as cj
from composite_jax.parallel.devices import BATCH_AXIS
from composite_jax.training.stepper import Stepper, bytes_needed
from experiments import measuring
from experiments.blank_step import blank_step
from experiments.h100 import h100s

_COLLECTIVE = re.compile(r"= (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(-start)?\(")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")


def traffic(program: str, devices: int) -> dict[str, dict[str, float]]:
    """By kind of collective in compiled HLO text: how many, and the MB that each device sends if they run as rings.

    Each counts once, so one inside a loop of the step, as with `train.accumulate`, is undercounted.
    """
    found: dict[str, dict[str, float]] = collections.defaultdict(lambda: {"count": 0, "sent_mb": 0})
    for result, kind, is_start in _COLLECTIVE.findall(program):
        sizes = [
            int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
            for bits, shape in _ARRAY.findall(result)
        ]
        # The start of an asynchronous one lists its operands before its results.
        size = sum(sizes[len(sizes) // 2 :] if is_start else sizes)
        passes = {"all-reduce": 2, "reduce-scatter": devices}.get(kind, 1)
        found[kind]["count"] += 1
        found[kind]["sent_mb"] += passes * size * (devices - 1) / devices / 1e6
    return dict(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("settings", nargs="*", help="KEY=VALUE, with VALUE in Python's syntax")
    parser.add_argument("--devices", type=int, default=8)
    parser.add_argument("--batch", type=int, default=256, help="of all devices together")
    args = parser.parse_intermixed_args()
    config = cj.load_config(args.config)
    changes = {key: ast.literal_eval(value) for key, value in (setting.split("=") for setting in args.settings)}
    config.update_from_flattened_dict(changes | {"train.batch_size": args.batch})

    (step, batch), key = blank_step(config, 2 * config.train.accumulate), jax.random.key(0)
    example = batch.at(0)
    state = jax.eval_shape(step.init, key, batch)
    for_tpu = jax.jit(step.__call__).trace(state, batch, key).lower(lowering_platforms=("tpu",))
    compiled = Stepper(config.train, config.seed, step, 32, Mesh(np.array(h100s(args.devices)), (BATCH_AXIS,))).compile(
        state, example
    )
    measuring.show(
        vars(args)
        | {
            "parameters": sum(leaf.size for leaf in jax.tree.leaves(state.variables["params"])),
            "tpu_products": for_tpu.as_text().count("dot_general"),
            "gb_per_device": bytes_needed(compiled) / 1e9,
            "collectives": traffic(compiled.as_text(), args.devices),
            "jax": jax.__version__,
        }
    )


if __name__ == "__main__":
    main()
