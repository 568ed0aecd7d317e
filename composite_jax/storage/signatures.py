"""Telling the files that our commands write from the user's own, by how they begin."""

import re
import zipfile
from pathlib import Path

CLASS_COLUMNS = ("file", "label", "probability")
SEGMENT_COLUMNS = ("file", "point", "label")
DUPLICATE_COLUMNS = ("file_a", "file_b", "distance", "verdict")
EMBEDDING_ARRAYS = ("files", "embeddings")
LABELLED_VERTEX = (
    *(f"property double {axis}" for axis in "xyz"),
    *(f"property uchar {colour}" for colour in ("red", "green", "blue")),
)
PLY_COMMENT = "comment Labels predicted by composite_jax"


def output_kind(path: Path) -> str:
    """Returns what our command called the file, such as `predictions`, or an empty string if it is not ours.

    An output that was edited afterwards is still recognised, as long as its header stands.
    """
    suffix = path.suffix.lower()
    try:
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return "embeddings" if archive.namelist() == [f"{name}.npy" for name in EMBEDDING_ARRAYS] else ""
        with path.open("rb") as file:
            start = file.read(200).decode("utf-8-sig", "replace")
    except (OSError, zipfile.BadZipFile):
        return ""
    if suffix == ".ply":
        return "predictions" if PLY_COMMENT in start or path.name.endswith(".labelled.ply") else ""
    header = tuple(re.findall(r"\w+", start.partition("\n")[0]))
    return {CLASS_COLUMNS: "predictions", SEGMENT_COLUMNS: "predictions", DUPLICATE_COLUMNS: "duplicates"}.get(
        header, ""
    )
