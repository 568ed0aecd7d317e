"""Remembering the training shapes, and how far from them a familiar shape may lie."""

import jax
import numpy as np

from composite_jax.answers.any_pose import Weights
from composite_jax.answers.novelty import NEAREST, Bank, Known, Traits
from composite_jax.data.augment import Augmentation
from composite_jax.data.dataset import Split
from composite_jax.evaluation.evaluator import Evaluator
from composite_jax.training.scanned import scanned

_MOST_WHOLE, _MOST_DAMAGED, _COPIES = 3000, 1200, 4
_FALSE_ALARMS, _DAMAGED_FALSE_ALARMS = 0.04, 0.02
_OWN_CLASS = 0.7  # How much a row's reach follows the spread of its own class, rather than that of all.
_LEANINGS = (0.6, -1.5)  # Added to the log odds of being one-sided, and of other damage, which is harder to tell.


def fit_known(
    evaluator: Evaluator, weights: Weights, shapes: Split, held: Split, augmentation: Augmentation, seed: int
) -> Known:
    """Each training shape is measured against the others, so none is given up. Enough `held` ones set the limit."""
    shapes = _of_every_class(shapes, _MOST_WHOLE)
    count, labels = len(shapes), shapes.categories
    sources = np.linspace(0, count, min(_COPIES * count, _MOST_DAMAGED), endpoint=False).astype(int)
    whole = evaluator.traits(weights, shapes)
    damaged = evaluator.traits(weights, scanned(shapes.subset(sources), augmentation, seed))
    known = Known(whole.embedding.mean(0), Bank((), ()), Bank((), ()), ())

    def scores(bank: Bank, found: Traits, own: np.ndarray | bool) -> np.ndarray:
        distances = np.asarray(bank.log_distances(known.vectors(found)))
        return np.where(own, np.log(2 / bank.reaches), distances).min(1) + found.doubt

    bank, itself = _bank(known, whole), np.eye(count, dtype=bool)
    gaps = np.exp(scores(bank, whole, itself) - whole.doubt)
    spreads = {label: np.quantile(gaps[labels == label], 0.75) for label in set(labels.tolist())}
    typical = np.quantile(gaps, 0.75)
    own_spreads = np.clip([spreads[label] for label in labels.tolist()], NEAREST, 10 * typical)
    bank = bank._replace(reaches=np.float32(own_spreads**_OWN_CLASS * typical ** (1 - _OWN_CLASS)))
    limit = _limit(scores(bank, whole, itself), _FALSE_ALARMS)
    if len(held) * _FALSE_ALARMS >= 2:
        limit = _limit(scores(bank, evaluator.traits(weights, held.thinned(_MOST_DAMAGED)), False), _FALSE_ALARMS)
    bank = bank._replace(reaches=bank.reaches * limit)

    scans = _bank(known, damaged)
    limit = _limit(scores(scans, damaged, sources[:, None] == sources), _DAMAGED_FALSE_ALARMS)
    need_excuse = scores(bank, damaged, sources[:, None] == np.arange(count)) > 0
    clues = [np.asarray(known.clues(found), float) for found in (whole, damaged)]
    by_sight, by_embedding = np.zeros((2, clues[0].shape[1]), np.float32)
    by_sight[-3:] = _logistic(clues[0][:, -3:], clues[1][need_excuse, -3:])
    columns = np.r_[: len(by_sight) - 3, -1]
    by_embedding[columns] = _logistic(clues[0][:, columns], clues[1][:, columns])
    detectors = np.stack([by_sight, by_embedding])
    detectors[:, -1] += _LEANINGS
    return jax.device_get(Known(known.centre, bank, scans._replace(reaches=scans.reaches * limit), detectors))


def _of_every_class(shapes: Split, most: int) -> Split:
    """Returns at most so many shapes, of which the largest classes give up most."""
    order = np.argsort(shapes.categories, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(shapes.categories[order], shapes.categories[order])
    return shapes.subset(np.sort(order[np.argsort(ranks, kind="stable")[:most]]))


def _bank(known: Known, found: Traits) -> Bank:
    return Bank(np.asarray(known.vectors(found), np.float16), np.ones(len(found.doubt), np.float32))


def _limit(scores: np.ndarray, share: float) -> np.float32:
    """Returns the factor on the reaches that leaves that share of the shapes beyond them."""
    return np.float32(np.exp(np.quantile(scores, 1 - share, method="higher")))


def _logistic(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Returns the weights of a logistic regression in which both kinds count alike, by Newton's method."""
    inputs, counts = np.concatenate([negatives, positives]), [len(negatives), len(positives)]
    targets, shares = np.repeat([0, 1], counts), np.repeat(len(inputs) / np.maximum(counts, 1), counts)
    weights, ridge = np.zeros(inputs.shape[1]), 0.05 * np.eye(inputs.shape[1])
    for _ in range(8):
        chances = (1 + np.tanh(inputs @ weights / 2)) / 2
        curvature = inputs.T @ (inputs * (shares * chances * (1 - chances))[:, None]) + ridge
        weights -= np.linalg.solve(curvature, inputs.T @ (shares * (chances - targets)) + ridge @ weights)
    return weights
