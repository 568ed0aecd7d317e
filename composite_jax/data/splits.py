"""Dividing a data set into shapes for training, validation and testing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from composite_jax.data.copies import merged_groups
from composite_jax.data.dataset import Dataset, Role
from composite_jax.log import logger


class Shares(NamedTuple):
    """How much of each class is set aside where the source marks nothing, and the fewest shapes worth validating on."""

    test: float
    validation: float
    min_validation: int

    @classmethod
    def from_settings(cls, data: Any) -> Shares:
        return cls(data.test_fraction, data.validation_fraction, data.min_validation)


def make_roles(dataset: Dataset, shares: Shares, earlier: np.ndarray | None = None) -> np.ndarray:
    """Returns each shape's `Role` `[S]`. The source's own splits stand, and in ours all copies stay on one side.

    `earlier` `[S]` are the roles in a run that this one starts from. What that run has learnt is never held out.
    """
    roles = dataset.given_roles.copy()
    earlier = np.full(len(roles), Role.UNUSED) if earlier is None else earlier
    if Role.VALIDATION in roles and Role.TEST not in roles:
        logger.info("The data has no test shapes, so its validation shapes are used for testing, and for nothing else.")
        roles[roles == Role.VALIDATION] = Role.TEST
    groups = merged_groups(dataset.groups, dataset.copy_sets)
    if Role.TEST not in roles:
        roles[held_out(dataset.categories, groups, roles == Role.TRAIN, shares.test, earlier < Role.TEST)] = Role.TEST
    if Role.VALIDATION not in roles:
        rows = held_out(dataset.categories, groups, roles == Role.TRAIN, shares.validation, earlier == Role.TRAIN)
        if len(rows) >= shares.min_validation:
            roles[rows] = Role.VALIDATION
    return roles


def held_out(
    labels: np.ndarray, groups: Sequence[str], among: np.ndarray, fraction: float, barred: np.ndarray | None = None
) -> np.ndarray:
    """Returns the rows of about `fraction` of each class, out of those for which `among` `[S]` holds.

    The choice is always the same. Shapes with the same non-empty group stay together, and no class is taken whole.
    Groups with a row that is `barred` `[S]` are passed over.
    """
    rows = np.flatnonzero(among)
    if not len(rows):
        return rows
    labels = labels[rows]
    numbers = np.unique([groups[row] or f"#{index}" for index, row in enumerate(rows.tolist())], return_inverse=True)[1]
    members = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    sizes = np.bincount(labels)
    taken, chosen = np.zeros_like(sizes), np.zeros(len(labels), bool)
    for group in np.random.default_rng(0).permutation(len(members)):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        wanted = (taken[classes] + counts / 2).sum() <= fraction * sizes[classes].sum()
        wanted &= barred is None or not barred[rows[members[group]]].any()
        if wanted and (taken[classes] + counts < sizes[classes]).all():
            taken[classes] += counts
            chosen[members[group]] = True
    return rows[chosen]


def report_copies(dataset: Dataset, roles: np.ndarray) -> None:
    """Tells the user of copies: those in two splits or with two classes need their attention."""
    sets, names = dataset.copy_sets, dataset.names
    if repeats := len(sets) - len(np.unique(sets)):
        logger.info(f"{repeats:,} of the {len(sets):,} shapes are copies of others.")
    classes = np.array(dataset.info.class_names)[dataset.categories]
    uses = np.array([role.name.lower() for role in Role])[roles]
    problems = {"with two classes, which no network can learn": classes, "in two splits, which flatters scores": uses}
    for problem, marks in problems.items():
        if pairs := _disagreeing(sets, marks):
            shown = "; ".join(f"{names[a]} ({marks[a]}) and {names[b]} ({marks[b]})" for a, b in pairs[:5])
            logger.warning(f"Found copies of {len(pairs):,} shapes {problem}: {shown}{'; ...' * (len(pairs) > 5)}")


def _disagreeing(sets: np.ndarray, marks: np.ndarray) -> list[tuple[int, int]]:
    """Returns two rows of each of the `sets` `[S]` whose members differ in their `marks` `[S]`."""
    _, firsts, numbers = np.unique(sets, return_index=True, return_inverse=True)
    leaders = firsts[numbers]
    return sorted({int(leaders[row]): int(row) for row in np.flatnonzero(marks != marks[leaders])}.items())
