"""What a run remembers of its data's shapes: which were used for what, and how to know them again."""

import hashlib
import json
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from composite_jax.data.copies import originals
from composite_jax.data.dataset import Dataset, Role
from composite_jax.data.splits import Shares, held_out

StoredMemory = dict[str, np.ndarray]  # The fields of `ShapeMemory`, as a run folder holds them.


class ShapeMemory(NamedTuple):
    """The part of a run that keeps its splits fixed, and its training shapes out of later scores.

    Attributes:
        roles: the `Role` of each shape that the data's digest covers, in order.
        fingerprints: of the shapes that were used for training or validation, and then those that it inherited.
    """

    roles: np.ndarray
    fingerprints: np.ndarray


def remember(dataset: Dataset, roles: np.ndarray, inherited: StoredMemory | None = None) -> ShapeMemory:
    """`inherited` is the memory of a run that this one starts from."""
    learnt_from = np.isin(roles, (Role.TRAIN, Role.VALIDATION))
    own = dataset.fingerprints[learnt_from]
    others = own[:0] if inherited is None else inherited["fingerprints"]
    return ShapeMemory(roles[dataset.given_roles != Role.TEST], np.concatenate([own, others]))


def earlier_roles(dataset: Dataset, memory: StoredMemory) -> np.ndarray:
    """Returns `[S]` whether another run trained or validated on each shape or a copy of it, and else `Role.UNUSED`."""
    own = memory["roles"][memory["roles"] < Role.TEST]
    roles = np.pad(own, (0, len(memory["fingerprints"]) - len(own)), constant_values=Role.TRAIN)
    return np.append(roles, Role.UNUSED)[originals(dataset.fingerprints, memory["fingerprints"])]


def recall_roles(dataset: Dataset, digest: str, memory: StoredMemory | None, shares: Shares) -> np.ndarray | None:
    """Returns the `Role` `[S]` that a run gave each shape, or None if this is not the data that it was trained on.

    Args:
        dataset: the data as it is now.
        digest: that of the run's data.
        memory: the run's, or None if it has format 1 or 2.
        shares: the run's settings.
    """
    if memory is None:
        return _roles_of_format_2(dataset, digest, shares)
    if dataset.info.digest != digest:
        return None
    roles = dataset.given_roles.copy()
    roles[roles != Role.TEST] = memory["roles"]
    return roles


def _roles_of_format_2(dataset: Dataset, digest: str, shares: Shares) -> np.ndarray | None:
    """Those runs kept only a digest of their training shapes, so each way in which they could have split is tried."""
    given = dataset.given_roles
    marked, unmarked = np.flatnonzero(given == Role.TRAIN), np.flatnonzero(given != Role.TEST)
    with_validation_folders = np.array(sorted(unmarked, key=lambda row: Path(dataset.names[row])), int)
    for rows in (marked, with_validation_folders, _less_a_fifth(dataset)):
        checksum = 0
        for points, label in zip(dataset.point_checksums[rows], dataset.categories[rows], strict=True):
            checksum = zlib.crc32(f"{points} {label}".encode(), checksum)
        if hashlib.sha256(json.dumps([dataset.info.class_names, checksum]).encode()).hexdigest() == digest:
            groups = [dataset.groups[row] for row in rows]
            validation = rows[held_out(dataset.categories[rows], groups, np.ones(len(rows), bool), shares.validation)]
            roles = np.full_like(given, Role.TEST)
            roles[unmarked] = Role.UNUSED if Role.TEST in given else Role.TEST
            roles[rows] = Role.TRAIN
            if len(validation) >= shares.min_validation:
                roles[validation] = Role.VALIDATION
            return roles
    return None


def _less_a_fifth(dataset: Dataset) -> np.ndarray:
    """Returns the rows that were left for training when a fifth of all entries, usable or not, was set aside."""
    entries = list(zip(dataset.categories.tolist(), dataset.groups, range(len(dataset.groups)), strict=True))
    for skipped in dataset.skipped:
        entries.insert(skipped.place, (skipped.label, skipped.group, -1))
    labels, groups, rows = zip(*entries, strict=True)
    left = np.delete(rows, held_out(np.array(labels), groups, np.ones(len(rows), bool), 0.2))
    return left[left >= 0]
