"""Classify, segment and match 3D shapes in any pose.

Usage: composite-jax [COMMAND] [FLAGS]    (or: python -m composite_jax.main)

  train (the default)   Train, or resume, and print the test scores.
      --config=NAME[:VARIANTS]   a bundled config ({configs}) or a file
      --workdir=DIR              the run folder or a bucket's URL (default: runs/NAME)
      --config.KEY=VALUE         any setting, such as --config.data.path, --config.train.epochs,
                                 --config.train.batch_size or --config.seed
      --cluster=slurm|tpu        join a job of several processes; or name process 0 yourself:
      --cluster=HOST:PORT --processes=N --process=I

  evaluate              Print a run's test scores as JSON.
      --workdir=DIR [--data=PATH] [--rotation=none,up,k90,k45,so3]

  predict               Print CSV: each file's class, or each point's part.
      --workdir=DIR FILES_AND_FOLDERS [--category=NAME]
      [--head=NAME]              any_pose (the default), or the paper's joint, regular or invariant
      [--output=PATH]            a CSV file; for parts also FILE.ply, or a folder for coloured PLY files

  embed                 Write rotation-invariant embeddings with their file names.
      --workdir=DIR --output=FILE.npz FILES_AND_FOLDERS

  duplicates            Print CSV: pairs of files that hold one part, the same, rescaled or mirrored.
      FILES_AND_FOLDERS [--workdir=DIR] [--output=FILE.csv]

  export                Write the model as a jax.export artifact, described in FILE.json.
      --workdir=DIR --output=FILE [--head=NAME]

A bad file is named and skipped, and the exit status is then 1.
"""

import logging
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags
from ml_collections import config_flags

from composite_jax import commands
from composite_jax.config import bundled_configs, load_config
from composite_jax.errors import InputError, TrainingError, choose
from composite_jax.log import logger
from composite_jax.storage.paths import cache_root


def main(arguments: Sequence[str]) -> int:
    """Runs one command, and returns its exit status."""
    if not arguments or {"--help", "-h"} & set(arguments):
        print((__doc__ or "").format(configs=", ".join(bundled_configs())))
        return 0 if arguments else 2
    try:
        name, *rest = ["train", *arguments] if arguments[0].startswith("-") else arguments
        command = choose("command", name, commands.COMMANDS)
        options = _parse(name, command, rest)
        _keep_compilations()
        if skipped := command.run(**options):
            raise InputError(f"Skipped {skipped} of the files; the others are done.")
        return 0
    except (InputError, TrainingError, OSError) as error:
        print("Error:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


def _keep_compilations() -> None:
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_root() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def _parse(name: str, command: commands.Command, arguments: list[str]) -> dict:
    values = flags.FlagValues()
    for flag in command.required + command.optional:
        flags.DEFINE_string(flag, None, "", flag_values=values)
    try:
        rest = values([name, *arguments], known_only=True)[1:]
        options: dict[str, Any] = {flag: values[flag].value for flag in command.required + command.optional}
        for flag in command.required:
            if not options[flag]:
                raise InputError(f"{name} needs --{flag}. See --help.")
        overrides = flags.FlagValues()
        if "config" in options:
            options["config"] = load_config(options["config"])
            config_flags.DEFINE_config_dict("config", options["config"], flag_values=overrides, sys_argv=rest)
        files = overrides([name, *rest])[1:]
    except (flags.Error, AttributeError, KeyError, IndexError, TypeError) as error:
        raise InputError(f"{error} (see --help)") from error
    if command.takes_files != bool(files):
        raise InputError(f"{name} takes no argument {files[0]!r}." if files else f"{name} needs files or folders.")
    return options | ({"paths": files} if files else {})


def _quieten_orbax() -> None:
    """After a failed save or load, each pending array would print a traceback over our one message."""

    def report(event: Any) -> None:
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    sys.unraisablehook = report
    for name in ("absl", "asyncio"):
        logging.getLogger(name).disabled = True


def run() -> None:
    """The console script."""
    _quieten_orbax()
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    run()
