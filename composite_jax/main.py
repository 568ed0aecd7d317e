"""The entry point of the command line: `python -m composite_jax.main`, also installed as `composite-jax`."""

import importlib
import logging
import sys
from collections.abc import Sequence
from typing import Any

from composite_jax.cli.parser import parse
from composite_jax.errors import InputError, TrainingError
from composite_jax.log import logger
from composite_jax.storage.paths import cache_root


def main(arguments: Sequence[str]) -> int:
    """Runs one command, and returns its exit status."""
    try:
        call = parse(arguments)
        if call is None:
            return 0 if arguments else 2
        _keep_compilations()
        # Only now is the command imported, so that `--help` and mistakes answer at once.
        importlib.import_module(f"composite_jax.cli.{call.command}").run(**call.options)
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


def _quieten_orbax() -> None:
    """After a failed save or load, each pending array would print a traceback over our one message."""

    def report(event: Any) -> None:
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    sys.unraisablehook = report
    for name in ("absl", "asyncio"):
        logging.getLogger(name).disabled = True


def run() -> None:
    """Runs the command in `sys.argv`, and exits."""
    _quieten_orbax()
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    run()
