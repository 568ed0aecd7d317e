"""The commands and their flags. Each command's `run`, in the module of its name, takes its flags by name."""

import argparse
import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from absl import flags
from ml_collections import ConfigDict, config_flags

from composite_jax.config import bundled_configs, load_config
from composite_jax.errors import InputError, choose

_HEADS = "any_pose (the default), or the paper's joint, regular or invariant"
_BAD_FILES = "A bad file is named and skipped, and the exit status is then 1."


class Call(NamedTuple):
    """A command's name, and the arguments of its `run`."""

    command: str
    options: dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parse(arguments: Sequence[str]) -> Call | None:
    """Returns what the arguments ask for, or None once the help that they ask for has been printed."""
    overview, commands = _parsers()
    wants_help = not arguments or not {"--help", "-h"}.isdisjoint(arguments)
    if not arguments or (wants_help and arguments[0] not in commands):
        overview.print_help()
        return None
    name, *rest = ["train", *arguments] if arguments[0].startswith("-") else arguments
    parser = choose("command", name, commands)
    if wants_help:
        parser.print_help()
        return None
    if name != "train":
        return Call(name, vars(parser.parse_intermixed_args(rest)))
    known, overrides = parser.parse_known_args(rest)
    return Call(name, vars(known) | {"config": _config(known.config, overrides, parser)})


def _config(name: str, overrides: list[str], parser: argparse.ArgumentParser) -> ConfigDict:
    values = flags.FlagValues()
    try:
        config = load_config(name)
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=overrides)
        if stray := values(["train", *overrides])[1:]:
            parser.error(f"train takes no argument {stray[0]!r}")
    except (flags.Error, AttributeError, KeyError, IndexError, TypeError) as error:
        parser.error(str(error))
    return config


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Returns the parser that lists the commands, and each command's own."""
    configs = ", ".join(bundled_configs())
    overview = _Parser(
        "composite-jax",
        description="Classify, segment and match 3D shapes in any pose.",
        epilog=f"`composite-jax COMMAND --help` lists a command's flags. To begin, try `composite-jax --config=demo`. "
        f"The bundled configs are {configs}.",
    )
    subparsers = overview.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)

    def needs_run(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--workdir", required=True, metavar="DIR", help="the run folder that train wrote")

    def takes_files(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="PATH", help="shape files, or folders of them")

    train = command(
        "train",
        "Train or resume a model, and print its test scores. This is the default command.",
        "--config.KEY=VALUE changes any setting, such as --config.data.path=FOLDER, --config.data.task, "
        "--config.train.epochs, --config.train.batch_size or --config.seed.",
    )
    train.add_argument("--config", required=True, metavar="NAME[:VARIANTS]", help=f"one of {configs}; or a file")
    train.add_argument("--workdir", metavar="DIR", help="the run folder, or a bucket's URL (default: runs/NAME)")
    train.add_argument("--from", dest="start_from", metavar="RUN", help="a run to start from, for new data or classes")
    train.add_argument("--cluster", help="join a job of several processes: slurm, tpu, or the HOST:PORT of process 0")
    train.add_argument("--processes", metavar="N", help="with HOST:PORT, how many processes the job has")
    train.add_argument("--process", metavar="I", help="with HOST:PORT, this one's number, from 0")

    evaluate = command("evaluate", "Print a run's test scores as JSON.")
    needs_run(evaluate)
    evaluate.add_argument("--data", metavar="PATH", help="labelled shapes to score (default: the run's test shapes)")
    evaluate.add_argument("--rotation", metavar="NAMES", help="some of none,tilt,up,k90,k45,so3 (default: the run's)")
    evaluate.add_argument(
        "--damage",
        default="",
        metavar="KINDS",
        help="also score damaged copies: kinds such as noise,one_side,floor; or scans, modelnet_c or all",
    )

    predict = command("predict", "Print each file's class, or each point's segment, as CSV.", _BAD_FILES)
    needs_run(predict)
    takes_files(predict)
    predict.add_argument(
        "--output", type=_output, help="a CSV file; for segments also FILE.ply, or a folder for coloured PLY files"
    )
    predict.add_argument("--head", default="any_pose", help=_HEADS)
    predict.add_argument("--category", help="for segments, the class that the shapes belong to")
    predict.add_argument("--top", type=_count, default=1, metavar="K", help="give each file's K likeliest classes")

    embed = command("embed", "Write a vector for each shape, which is the same in any pose.", _BAD_FILES)
    needs_run(embed)
    takes_files(embed)
    embed.add_argument("--output", required=True, type=Path, metavar="FILE.npz", help="gets `files` and `embeddings`")

    duplicates = command("duplicates", "Print the pairs of files that hold the same part, as CSV.", _BAD_FILES)
    takes_files(duplicates)
    duplicates.add_argument("--workdir", metavar="DIR", help="a run whose embeddings suggest further pairs to compare")
    duplicates.add_argument("--output", type=_output, metavar="FILE.csv", help="where to write, instead of printing")
    duplicates.add_argument(
        "--tolerance", type=_length, default=0.0, metavar="LENGTH", help="a gap to forgive, in the files' units"
    )

    align = command("align", "Lay a scan on a model, and print its pose and how well it fits, as JSON.")
    align.add_argument("scan", metavar="SCAN", help="a whole or partial shape, in any pose")
    align.add_argument("model", metavar="MODEL", help="a mesh or a cloud in the same units")
    align.add_argument("--output", type=_output, metavar="FILE.ply", help="the placed scan, coloured by deviation")

    search = command("search", "Print the parts of a library that best match each file, as CSV.", _BAD_FILES)
    search.add_argument("--library", required=True, metavar="FOLDER", help="the parts; indexed on first use")
    takes_files(search)
    search.add_argument("--top", type=_count, default=5, metavar="K", help="how many hits to give (default: 5)")
    search.add_argument("--workdir", metavar="DIR", help="a run that decides which parts are similar")
    search.add_argument("--any-size", action="store_true", help="compare by form alone, as for unknown units")
    search.add_argument("--output", type=_output, metavar="FILE.csv", help="where to write, instead of printing")

    export = command("export", "Write the model as a jax.export artifact, which runs with JAX alone.")
    needs_run(export)
    export.add_argument("--output", required=True, type=Path, metavar="FILE", help="FILE.json will describe it")
    export.add_argument("--head", default="any_pose", help=_HEADS)
    export.add_argument("--novelty", action="store_true", help="also return how unlike the training shapes each is")
    return overview, dict(subparsers.choices)


def _output(name: str) -> Path | None:
    return Path(name) if name else None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _length(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a length of 0 or more")
