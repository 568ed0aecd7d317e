"""One thin function per command. Each imports what it needs, so that `--help` and mistakes answer at once."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

import composite_jax as cj


class Command(NamedTuple):
    """A function that returns the number of files it had to skip, and the flags that it takes by name."""

    run: Callable[..., int]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    takes_files: bool = False


def _output(name: str) -> Path:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def train(config: ConfigDict, workdir: str | None, **job: str | None) -> int:
    from composite_jax.parallel import cluster

    with cluster.joined(**job):
        run = cj.train(config, workdir)
    if cluster.is_leader():
        print(run)
    return 0


def evaluate(workdir: str, data: str | None, rotation: str | None) -> int:
    print(json.dumps(cj.evaluate(workdir, data, rotation), indent=2))
    return 0


def predict(workdir: str, paths: list[str], output: str | None, head: str | None, category: str | None) -> int:
    from composite_jax.answers.any_pose import HEAD
    from composite_jax.cli.file_commands import predict_files

    return predict_files(cj.load(workdir), paths, _output(output) if output else None, head or HEAD, category)


def embed(workdir: str, paths: list[str], output: str) -> int:
    from composite_jax.cli.file_commands import embed_files

    return embed_files(cj.load(workdir), paths, _output(output))


def duplicates(workdir: str | None, paths: list[str], output: str | None) -> int:
    from composite_jax.cli.file_commands import duplicate_files

    return duplicate_files(cj.load(workdir) if workdir else None, paths, _output(output) if output else None)


def export(workdir: str, output: str, head: str | None) -> int:
    from composite_jax.answers.any_pose import HEAD
    from composite_jax.inference import export

    export.export(cj.load(workdir), _output(output), head or HEAD)
    return 0


COMMANDS = {
    "train": Command(train, ("config",), ("workdir", "cluster", "processes", "process")),
    "evaluate": Command(evaluate, ("workdir",), ("data", "rotation")),
    "predict": Command(predict, ("workdir",), ("output", "head", "category"), takes_files=True),
    "embed": Command(embed, ("workdir", "output"), takes_files=True),
    "duplicates": Command(duplicates, (), ("workdir", "output"), takes_files=True),
    "export": Command(export, ("workdir", "output"), ("head",)),
}
