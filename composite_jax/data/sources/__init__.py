"""The data sets that a config can name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.sources import dfaust, modelnet, protein, scanobjectnn, shapenetpart
from composite_jax.data.sources.folders import read_folder
from composite_jax.data.sources.furniture import generate_furniture
from composite_jax.data.sources.source import Source, Wanted


class Catalogued(NamedTuple):
    """A data set's entry in the catalogue says how to get it.

    Attributes:
        read: the function that parses its unpacked folder.
        urls: the archives to try in turn.
        generate: the function that makes it from nothing.
        obtain: where to get it, if it cannot be downloaded.
        notice: what to say before downloading it.
        members: a regular expression that is found in the names of all archive members worth unpacking.
    """

    read: Callable[[Path, Wanted], Source] = read_folder
    urls: tuple[str, ...] = ()
    generate: Callable[[], Source] | None = None
    obtain: str = ""
    notice: str = ""
    members: str = ""


def _scanobjectnn(variant: str, urls: tuple[str, ...]) -> Catalogued:
    read = partial(scanobjectnn.read_scanobjectnn, variant)
    return Catalogued(read, urls, notice=scanobjectnn.NOTICE, members=scanobjectnn.members(variant))


DATASETS: dict[str, Catalogued] = {
    "custom": Catalogued(obtain="This config needs a folder of your shapes."),
    "furniture": Catalogued(generate=generate_furniture),
    "modelnet40": Catalogued(modelnet.read_modelnet, modelnet.URLS),
    "scanobjectnn_obj_only": _scanobjectnn("obj_only", scanobjectnn.URLS),
    "scanobjectnn_obj_bg": _scanobjectnn("obj_bg", scanobjectnn.URLS),
    "scanobjectnn_pb_t50_rs": _scanobjectnn("pb_t50_rs", scanobjectnn.HARDEST_URLS),
    "mcb": Catalogued(obtain="Fetch MCB_B.tar.gz from https://app.box.com/s/pve9x614z10od4glr5tatgqyuya4b52v."),
    "protein": Catalogued(protein.read_proteins, obtain=protein.OBTAIN),
    "shapenetpart": Catalogued(shapenetpart.read_shapenetpart, shapenetpart.URLS),
    "dfaust": Catalogued(dfaust.read_dfaust, obtain=dfaust.OBTAIN),
}
