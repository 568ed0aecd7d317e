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
    """Tests on the challenge's test set if its meshes and `test_set_ground_truth.csv` are there, else on a fifth."""
    tables = locate(root, "train_set.csv")
    if not tables:
        raise InputError(f"{root} has no train_set.csv. {OBTAIN}")
    # Some copies spell the colons in the ids as underscores.
    meshes = {file.stem.replace(":", "_"): file for file in root.rglob("*.vtk")}

    def labelled(table: Path) -> dict[Path, int]:
        names = {row[0].removesuffix(".vtk").replace(":", "_"): int(row[1]) for row in read_cells(table)[1:]}
        return {meshes.get(name, root / f"{name}.vtk"): label for name, label in names.items()}

    def entries(labels: dict[Path, int], table: Path) -> list[Entry]:
        # An id begins with its PDB entry.
        return [Entry(f.name, labels[f], functools.partial(read_rows, f), f.name[:4]) for f in present(labels, table)]

    labels = labelled(tables[0])
    train, truth = entries(labels, tables[0]), locate(root, "test_set_ground_truth.csv")
    test = entries(labelled(truth[0]), truth[0]) if truth else []
    return Source([str(label) for label in range(1 + max(labels.values()))], train, test)
