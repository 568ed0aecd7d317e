"""The protein surfaces of SHREC 2025, in its first release and its final one."""

import functools
from pathlib import Path

from composite_jax.data.files import read_rows
from composite_jax.data.sources.source import Entry, Source, Wanted, locate, present
from composite_jax.data.sources.spreadsheets import read_cells
from composite_jax.errors import InputError

OBTAIN = (
    "Unpack train_set_rot.tar.xz from https://shrec2025.drugdesign.fr/files/ into a folder, with train_set_final.csv "
    "beside it."
)
# Each release's test table by its training table, newest first. They number the classes differently.
_TABLES = {"train_set_final.csv": "test_set_final.csv", "train_set.csv": "test_set_ground_truth.csv"}


def read_proteins(root: Path, _: Wanted) -> Source:
    """Reads the training set, and the test set too if its meshes and its table are there."""
    table = next((found for name in _TABLES for found in locate(root, name)), None)
    if table is None:
        raise InputError(f"{root} has no {' or '.join(_TABLES)}. {OBTAIN}")
    meshes = {_plain(file.name): file for file in sorted(root.rglob("*.vtk"))}
    notes: list[str] = []

    def labelled(table: Path) -> dict[Path, int]:
        header, *rows = read_cells(table).values()
        label = header.index("class_id") if "class_id" in header else 1
        others = [column for column, title in enumerate(header) if column != label and "class" not in title]
        name = max(others, key=lambda column: sum(_plain(row[column]) in meshes for row in rows))
        return {meshes.get(_plain(row[name]), root / f"{_plain(row[name])}.vtk"): int(row[label]) for row in rows}

    def entries(labels: dict[Path, int], table: Path) -> list[Entry]:
        # An id begins with its PDB entry.
        files = present(labels, table, notes)
        return [Entry(file.name, labels[file], functools.partial(read_rows, file), file.name[:4]) for file in files]

    labels = labelled(table)
    train, truth = entries(labels, table), locate(root, _TABLES[table.name])
    test = entries(labelled(truth[0]), truth[0]) if truth else []
    return Source([str(label) for label in range(1 + max(labels.values()))], train, test, notes=notes)


def _plain(name: str) -> str:
    """Returns a surface's id. Some copies spell its colons as underscores, and the final release adds to it."""
    return name.removesuffix(".vtk").removesuffix("_rot").replace("_centered", "").replace(":", "_")
