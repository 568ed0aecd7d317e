"""The protein surfaces of SHREC 2025."""

import functools
from pathlib import Path

from composite_jax.data.files import read_rows
from composite_jax.data.sources.source import Entry, Source, Wanted, locate, present
from composite_jax.data.sources.spreadsheets import read_cells
from composite_jax.errors import InputError

OBTAIN = (
    "Unpack train_set.tar.xz from https://shrec2025.drugdesign.fr/files/ into a folder, with train_set.csv beside it."
)


def read_proteins(root: Path, _: Wanted) -> Source:
    """Reads the training set, and the test set too if its meshes and `test_set_ground_truth.csv` are there."""
    tables = locate(root, "train_set.csv")
    if not tables:
        raise InputError(f"{root} has no train_set.csv. {OBTAIN}")
    # Some copies spell the colons in the ids as underscores.
    meshes = {file.stem.replace(":", "_"): file for file in root.rglob("*.vtk")}
    notes: list[str] = []

    def labelled(table: Path) -> dict[Path, int]:
        rows = list(read_cells(table).values())[1:]
        names = {row[0].removesuffix(".vtk").replace(":", "_"): int(row[1]) for row in rows}
        return {meshes.get(name, root / f"{name}.vtk"): label for name, label in names.items()}

    def entries(labels: dict[Path, int], table: Path) -> list[Entry]:
        # An id begins with its PDB entry.
        files = present(labels, table, notes)
        return [Entry(file.name, labels[file], functools.partial(read_rows, file), file.name[:4]) for file in files]

    labels = labelled(tables[0])
    train, truth = entries(labels, tables[0]), locate(root, "test_set_ground_truth.csv")
    test = entries(labelled(truth[0]), truth[0]) if truth else []
    return Source([str(label) for label in range(1 + max(labels.values()))], train, test, notes=notes)
