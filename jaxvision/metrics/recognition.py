"""Metrics of face verification and identification. A pair is accepted at distance <= threshold."""

from typing import NamedTuple

import numpy as np


class Roc(NamedTuple):
    """Holds the ROC curve: the rates at each threshold, from accepting no pair to all."""

    thresholds: np.ndarray
    false_accepts: np.ndarray
    true_accepts: np.ndarray

    def auc(self) -> float:
        """Gives the chance that a genuine pair is nearer than an impostor pair. A tie is half."""
        return float(np.trapezoid(self.true_accepts, self.false_accepts))

    def equal_error_rate(self) -> float:
        """Gives the rate at which false accepts and false rejects are equally common."""
        excess = self.false_accepts - (1 - self.true_accepts)
        return float(np.interp(0, excess, self.false_accepts))

    def true_accepts_at(self, false_accept_rate: float) -> float:
        """Gives the true-accept rate at a false-accept rate (TAR at FAR)."""
        return float(self.true_accepts[self.false_accepts <= false_accept_rate].max())


def _accepted(distances: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(distances), thresholds, side="right")


def _candidates(distances: np.ndarray) -> np.ndarray:
    """Lists thresholds halfway between neighbouring distances, and one beyond each end."""
    values = np.unique(distances).astype(np.float64)
    return np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])


def roc(distances: np.ndarray, same: np.ndarray) -> Roc:
    """Computes the ROC curve of pairs, of which some are `same` (genuine) and some not.

    >>> roc(np.array([0.1, 0.4, 0.3, 0.9]), np.array([True, True, False, False])).auc()
    0.75
    """
    thresholds = _candidates(distances)
    rates = (_accepted(distances[kind], thresholds) / kind.sum() for kind in (~same, same))
    return Roc(thresholds, *rates)


def threshold_at(distances: np.ndarray, same: np.ndarray, false_accept_rate: float) -> float:
    """Finds the threshold that accepts the most pairs without passing the false-accept rate.

    >>> threshold_at(np.array([1, 2, 5, 6]), np.array([True, True, False, False]), 0.001)
    3.5
    """
    impostors = np.sort(distances[~same]).astype(np.float64)
    first_refused = impostors[int(false_accept_rate * len(impostors))]
    last_accepted = distances[distances < first_refused].max(initial=0)
    return float(min((last_accepted + first_refused) / 2, np.nextafter(first_refused, -np.inf)))


def _most_accurate_threshold(distances: np.ndarray, same: np.ndarray) -> float:
    thresholds = _candidates(distances)
    gain = _accepted(distances[same], thresholds) - _accepted(distances[~same], thresholds)
    return thresholds[gain.argmax()]


def fold_accuracies(distances: np.ndarray, same: np.ndarray, folds: int = 10) -> np.ndarray:
    """Computes each fold's accuracy at the threshold that is best for the other folds.

    A fold takes the next tenth of the genuine and of the impostor pairs, as LFW's folds do.
    """
    fold = np.empty(len(same), int)
    for kind in (same, ~same):
        fold[kind] = np.arange(kind.sum()) * folds // kind.sum()

    def accuracy(held: np.ndarray) -> float:
        threshold = _most_accurate_threshold(distances[~held], same[~held])
        return np.mean((distances[held] <= threshold) == same[held])

    return np.array([accuracy(fold == number) for number in np.unique(fold)])


class OpenSet(NamedTuple):
    """Holds the rates of open-set identification."""

    identified: float
    """The share of enrolled people's queries that are accepted under the right name."""
    false_accepts: float
    """The share of strangers' queries that are accepted under any name."""


def nearest_is_right(distances: np.ndarray, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Tells for each query whether it is correct at rank 1: its own identity is the nearest.

    A tie is wrong. The mean is the rank-1 rate or, with one image each of N people, the N-way
    one-shot accuracy.

    >>> nearest_is_right(np.array([[1, 2], [1, 2]]), np.array([7, 8]), np.array([7, 8])).tolist()
    [True, False]
    """
    own = queries[:, None] == gallery
    nearest_own = np.where(own, distances, np.inf).min(axis=1)
    return nearest_own < np.where(own, np.inf, distances).min(axis=1)


def open_set(
    distances: np.ndarray, queries: np.ndarray, gallery: np.ndarray, threshold: float
) -> OpenSet:
    """Scores open-set identification. Some queries must be enrolled people, and some strangers."""
    enrolled, accepted = np.isin(queries, gallery), distances.min(axis=1) <= threshold
    identified = accepted & nearest_is_right(distances, queries, gallery)
    return OpenSet(float(identified[enrolled].mean()), float(accepted[~enrolled].mean()))
