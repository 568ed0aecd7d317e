"""Remembering the training shapes, and how far from them a familiar shape may lie."""

import numpy as np

from composite_jax.answers.any_pose import Weights
from composite_jax.answers.novelty import NEAREST, Bank, Known, Traits
from composite_jax.data.augment import Augmentation
from composite_jax.data.dataset import Split
from composite_jax.evaluation.evaluator import Evaluator
from composite_jax.training.scanned import scanned

_MOST_WHOLE, _MOST_DAMAGED, _COPIES = 3000, 1200, 4
_FALSE_ALARMS, _DAMAGED_FALSE_ALARMS = 0.05, 0.03
_FORM_TO_EMBEDDING, _FORM_NOISE = 0.7, 1e-4
_OWN_CLASS = 0.7  # How much a row's reach follows the spread of its own class, rather than that of all.
_LEANING = -1.0  # Added to the log odds of damage, since whatever is new also looks a little damaged.
_SPACING_NEIGHBOURS = 3


def fit_known(
    evaluator: Evaluator, weights: Weights, shapes: Split, held: Split, augmentation: Augmentation, seed: int
) -> Known:
    """Each training shape is measured against the others, so none is given up. Enough `held` ones set the limit."""
    shapes = _of_every_class(shapes, _MOST_WHOLE)
    whole, labels = evaluator.traits(weights, shapes), shapes.categories
    known = _balanced(whole)
    bank, itself = _bank(known, whole), np.eye(len(shapes), dtype=bool)
    gaps = np.exp(_scores(known, bank, whole, itself) - whole.doubt)
    spreads = {label: np.quantile(gaps[labels == label], 0.75) for label in set(labels.tolist())}
    typical = np.quantile(gaps, 0.75)
    own_spreads = np.clip([spreads[label] for label in labels.tolist()], NEAREST, 10 * typical)
    bank = bank._replace(reaches=np.float32(own_spreads**_OWN_CLASS * typical ** (1 - _OWN_CLASS)))
    scores = _scores(known, bank, whole, itself)
    if len(held) * _FALSE_ALARMS >= 2:
        scores = _scores(known, bank, evaluator.traits(weights, held.thinned(_MOST_DAMAGED)), False)
    known = known._replace(whole=bank._replace(reaches=bank.reaches * _limit(scores, _FALSE_ALARMS)))
    if not augmentation.damage:  # To a network that has never met damage, a damaged shape really is unknown.
        never = np.zeros(bank.rows.shape[1] + 1, np.float32)
        return known._replace(damaged=Bank(*(values[:1] for values in known.whole)), detector=never)
    sources = np.linspace(0, len(shapes), min(_COPIES * len(shapes), _MOST_DAMAGED), endpoint=False).astype(int)
    damaged = evaluator.traits(weights, scanned(shapes.subset(sources), augmentation, seed))
    return _excusing(known, whole, damaged, sources)


def _excusing(known: Known, whole: Traits, damaged: Traits, sources: np.ndarray) -> Known:
    """Adds `damaged` copies of the rows `sources` of `whole`, and the test that tells them from those."""
    scans, siblings = _bank(known, damaged), sources[:, None] == sources
    # Where damaged shapes lie close together, each excuses only what is as close.
    gaps = np.exp(_log_distances(known, scans, damaged, siblings))
    scans = scans._replace(reaches=np.sort(gaps)[:, :_SPACING_NEIGHBOURS].mean(1, dtype=np.float32))
    limit = _limit(_scores(known, scans, damaged, siblings), _DAMAGED_FALSE_ALARMS)
    detector = _logistic(*(np.asarray(known.vectors(found), float) for found in (whole, damaged)))
    detector[-1] += _LEANING
    return known._replace(damaged=scans._replace(reaches=scans.reaches * limit), detector=np.float32(detector))


def _scores(known: Known, bank: Bank, found: Traits, own: np.ndarray | bool) -> np.ndarray:
    """Returns the log novelty `[S]` by a bank, without the rows `[S, K]` that are a shape's `own`."""
    return _log_distances(known, bank, found, own).min(1) + found.doubt


def _log_distances(known: Known, bank: Bank, found: Traits, own: np.ndarray | bool) -> np.ndarray:
    """Returns `[S, K]`, in which a shape's `own` rows count as far away."""
    distances = np.asarray(bank.log_distances(known.vectors(found)))
    return np.where(own, np.log(2 / bank.reaches), distances)


def _balanced(whole: Traits) -> Known:
    """Weighs the form so that it makes up a fixed share of the usual distance between neighbours."""

    def usual_gap(vectors: np.ndarray) -> float:
        squares = np.square(vectors).sum(1) / 2
        gaps = np.where(np.eye(len(vectors), dtype=bool), 2, squares[:, None] + squares - vectors @ vectors.T)
        return np.quantile(gaps.min(1), 0.75)

    known = Known(whole.embedding.mean(0), whole.form.mean(0), np.float32(1))
    learnt, form = np.split(np.asarray(known.vectors(whole), float), [len(known.embedding)], 1)
    ratio = (usual_gap(learnt) + NEAREST) / (usual_gap(form) + _FORM_NOISE)
    return known._replace(form_weight=np.float32(np.sqrt(_FORM_TO_EMBEDDING * ratio)))


def _of_every_class(shapes: Split, most: int) -> Split:
    """Returns at most so many shapes, of which the largest classes give up most."""
    order = np.argsort(shapes.categories, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(shapes.categories[order], shapes.categories[order])
    return shapes.subset(np.sort(order[np.argsort(ranks, kind="stable")[:most]]))


def _bank(known: Known, found: Traits) -> Bank:
    return Bank(np.asarray(known.vectors(found), np.float16), np.ones(len(found.doubt), np.float32))


def _limit(scores: np.ndarray, share: float) -> np.float32:
    """Returns the factor on the reaches that leaves that share of the shapes beyond them."""
    return np.float32(np.exp(np.quantile(scores, 1 - share)))


def _logistic(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Returns the weights and bias of a logistic regression in which both kinds count alike, by Newton's method."""
    inputs, counts = np.concatenate([negatives, positives]), [len(negatives), len(positives)]
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    targets, shares = np.repeat([0, 1], counts), np.repeat(len(inputs) / np.maximum(counts, 1), counts)
    weights, ridge = np.zeros(inputs.shape[1]), 0.05 * np.eye(inputs.shape[1])
    for _ in range(8):
        chances = (1 + np.tanh(inputs @ weights / 2)) / 2
        curvature = inputs.T @ (inputs * (shares * chances * (1 - chances))[:, None]) + ridge
        weights -= np.linalg.solve(curvature, inputs.T @ (shares * (chances - targets)) + ridge @ weights)
    return weights
