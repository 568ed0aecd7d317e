"""The data sets that a config can name."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.datasets import modelnet
from composite_jax.data.datasets.furniture import generate_furniture
from composite_jax.data.source import Source


class Catalogued(NamedTuple):
    """How to get a data set.

    Attributes:
        read: parses its unpacked folder.
        urls: archives to try in turn.
        generate: makes it from nothing.
        obtain: where to get it, if it cannot be downloaded.
    """

    read: Callable[[Path], Source] | None = None
    urls: tuple[str, ...] = ()
    generate: Callable[[], Source] | None = None
    obtain: str = ""


DATASETS: dict[str, Catalogued] = {
    "custom": Catalogued(obtain="This config needs a folder of your shapes."),
    "furniture": Catalogued(generate=generate_furniture),
    "modelnet40": Catalogued(modelnet.read_modelnet, modelnet.URLS),
}
