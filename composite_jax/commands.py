"""One thin function per command. Each imports what it needs, so that `--help` and mistakes answer at once."""

import json
from collections.abc import Callable
from typing import NamedTuple

from ml_collections import ConfigDict

import composite_jax as cj
from composite_jax.paths import cache_root


class Command(NamedTuple):
    """A function that returns the exit status, and the flags that it takes by name."""

    run: Callable[..., int]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    takes_files: bool = False


def _keep_compilations() -> None:
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_root() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def train(config: ConfigDict, workdir: str | None) -> int:
    _keep_compilations()
    print(cj.train(config, workdir))
    return 0


def evaluate(workdir: str, data: str | None, rotation: str | None) -> int:
    _keep_compilations()
    print(json.dumps(cj.evaluate(workdir, data, rotation), indent=2))
    return 0


COMMANDS = {
    "train": Command(train, ("config",), ("workdir",)),
    "evaluate": Command(evaluate, ("workdir",), ("data", "rotation")),
}
