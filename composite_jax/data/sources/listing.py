"""The files in a user's folder, without hidden files, loops of links, or anything that we wrote."""

import collections
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.files import is_shape_name, shape_suffix
from composite_jax.data.sources.notes import not_used
from composite_jax.runs import layout
from composite_jax.storage.paths import cache_root
from composite_jax.storage.signatures import output_kind

LABEL_SUFFIXES = (".seg", ".labels")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
# No list of 3D formats is ever complete, so this lists what is surely not one.
_NO_SHAPE_SUFFIXES = frozenset(
    """
    .png .jpg .jpeg .gif .bmp .tif .tiff .tga .webp .heic .svg .ico .mp4 .mov .avi .mkv .webm
    .pdf .doc .docx .odt .rtf .ppt .pptx .md .rst .tex .bib .html .htm .css .url .lnk
    .json .jsonl .yaml .yml .toml .ini .cfg .log .lock .db .md5 .sha256 .mtl
    .py .pyc .ipynb .sh .bat .ps1 .m .r
    """.split()  # noqa: SIM905
).union(LABEL_SUFFIXES, WORKBOOK_SUFFIXES)
_PROSE_NAME = re.compile(r"(read_?me.*|licen[cs]es?|copying|notes?|changelog|requirements|makefile)(\.txt)?", re.I)
_CACHE_ENTRIES = ("prepared", "downloads", "compiled", "buckets", "outputs", "libraries")


class Listing(NamedTuple):
    """The visible files below a folder, less those that our commands wrote.

    Attributes:
        shapes: the files named like a readable format, sorted. A table among them may turn out to be no shape.
        others: every other file, sorted.
        notes: sentences that name or count what may be a shape and is not in `shapes`.
    """

    shapes: list[Path]
    others: list[Path]
    notes: list[str]


def list_folder(root: Path) -> Listing:
    """Lists the files at any depth below `root`, reading no more than the first bytes of each."""
    shapes, others = [], []
    left_out: dict[str, list[Path]] = collections.defaultdict(list)
    for file in _walk(root, left_out):
        if kind := output_kind(file):
            left_out[f"{kind} that composite_jax wrote"].append(file)
        elif is_shape_name(file) and not _is_prose(file):
            shapes.append(file)
        else:
            others.append(file)
    left_out["of an unknown format"] = unknown_files(others)
    notes = [note for reason, paths in sorted(left_out.items()) for note in not_used(reason, paths, root)]
    return Listing(sorted(shapes), sorted(others), notes)


def unknown_files(others: Sequence[Path]) -> list[Path]:
    """Returns those of a listing's other files that could be shapes in a format that we cannot read."""
    # A .bin file is a part of the glTF file beside it, but elsewhere it may be a scan.
    with_bin = {file.parent for file in others if file.suffix.lower() == ".bin"}
    gltf_folders = {folder for folder in with_bin if ".gltf" in map(shape_suffix, folder.iterdir())}
    return [
        file
        for file in others
        if file.suffix.lower() not in _NO_SHAPE_SUFFIXES
        and not _is_prose(file)
        and not (file.suffix.lower() == ".bin" and file.parent in gltf_folders)
    ]


def is_hidden(name: str) -> bool:
    """Returns whether the name is hidden, or one that file managers and office programs leave behind."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def _is_prose(file: Path) -> bool:
    return file.suffix.lower() in ("", ".txt") and bool(_PROSE_NAME.fullmatch(file.name))


def _walk(root: Path, left_out: dict[str, list[Path]]) -> Iterator[Path]:
    """Yields each regular file, and records in `left_out`, by reason, the paths that it cannot follow."""
    cache, real_root = cache_root().resolve(), root.resolve()
    seen: set[Path] = set()
    # Links wait at the back, so that a folder with two names is listed under its real one.
    waiting = collections.deque([root])
    while waiting:
        folder = waiting.popleft()
        real = folder.resolve()
        if folder != root:
            if real == cache or layout.is_run_folder(folder):
                continue
            if real in seen or real in real_root.parents or real in folder.parent.resolve().parents:
                left_out["a link to a folder that is listed already, or lies above it"].append(folder)
                continue
        seen.add(real)
        try:
            names = _visible_names(folder, real == cache)
        except OSError:
            left_out["a folder that cannot be opened"].append(folder)
            continue
        for path in (folder / name for name in names):
            if path.is_file():
                yield path
            elif not path.is_dir():
                left_out["a broken link, or no ordinary file"].append(path)
            elif path.is_symlink():
                waiting.append(path)
            else:
                waiting.appendleft(path)


def _visible_names(folder: Path, is_cache: bool) -> list[str]:
    """Returns the sorted names in the folder, without ours if it doubles as a run folder or as the cache."""
    ours = {*layout.REPLACED, layout.TENSORBOARD} if layout.is_run_folder(folder) else set()
    ours.update(_CACHE_ENTRIES if is_cache else ())
    return sorted(path.name for path in folder.iterdir() if not is_hidden(path.name) and path.name not in ours)
