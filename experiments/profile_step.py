"""Where a config's training step and its network's inference spend their time on a CPU, as shares of the whole.

    python -m experiments.profile_step modelnet40

XLA fuses operations, and each fusion counts under the last one in it.
"""

import argparse
import collections
import re
import tempfile
from pathlib import Path
from typing import Any

import jax

import composite_jax as cj
from experiments import measuring
from experiments.blank_step import blank_step

# By the path of an operation's source. The first that matches counts.
KINDS = {
    "sampling": r"jit\(_sample\)",
    "neighbours": r"/knn/",
    "products": r"dot_general$",
    "gathers and scatters": r"(gather|scatter(-add)?)$",
    "reductions": r"reduce_\w+$",
    "elementwise and copies": "",
}
_OPERATION = re.compile(r"^\s*(?:ROOT )?%(\S+) = .*?[)}\]] ([a-z-]+)\((?:.*op_name=\"([^\"]*)\")?", re.MULTILINE)


def shares(fn: Any, *arguments: Any) -> dict[str, float]:
    compiled = jax.jit(fn).lower(*arguments).compile()
    sources = {name: path for name, kind, path in _OPERATION.findall(compiled.as_text()) if kind != "conditional"}
    jax.block_until_ready(compiled(*arguments))
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(compiled(*arguments))
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    seconds: dict[str, float] = collections.defaultdict(float)
    for line in (line for plane in profile.planes for line in plane.lines):
        for event in line.events:
            if event.name in sources and not event.name.startswith("while"):  # A loop's body is listed too.
                path = sources[event.name]
                seconds[next(kind for kind, pattern in KINDS.items() if re.search(pattern, path))] += event.duration_ns
    return {kind: seconds[kind] / sum(seconds.values()) for kind in KINDS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    config = cj.load_config(parser.parse_args().config)
    (step, batch), key = blank_step(config, config.train.batch_size), jax.random.key(0)
    state = jax.jit(step.init)(key, batch)

    def infer(variables: Any, batch: Any) -> Any:
        return jax.lax.map(lambda one: step.network.infer(variables, jax.tree.map(lambda x: x[None], one)), batch)

    measuring.show({"train": shares(step.__call__, state, batch, key), "infer": shares(infer, state.variables, batch)})


if __name__ == "__main__":
    main()
