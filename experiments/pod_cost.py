"""Compiles a config's training step for GPUs without one, and prints its launches, memory and traffic as JSON.

    python -m experiments.pod_cost modelnet40 --devices 8 --batch 256 train.shard_state=True

It also lowers the step for a TPU. Compiling needs `pip install jax-cuda13-plugin nvidia-cuda-nvcc`.
"""

import argparse
import ast

import jax
import numpy as np
from jax.sharding import Mesh

import composite_jax as cj
from composite_jax.parallel.devices import BATCH_AXIS
from composite_jax.training.stepper import Stepper, bytes_needed
from experiments import measuring
from experiments.blank_step import blank_step
from experiments.cards import CARDS, described
from experiments.compiled_program import launches, traffic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("settings", nargs="*", help="KEY=VALUE, with VALUE in Python's syntax")
    parser.add_argument("--card", choices=CARDS, default="h100")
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
    mesh = Mesh(np.array(described(args.card, args.devices)), (BATCH_AXIS,))
    compiled = Stepper(config.train, config.seed, step, 32, mesh).compile(state, example)
    measuring.show(
        vars(args)
        | launches(compiled.as_text(), 32)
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
