"""Scores for "who is this?", from the distances `[queries, gallery]` and both sides' labels."""

from typing import NamedTuple

import numpy as np


class OpenSet(NamedTuple):
    identified: float
    """The share of enrolled people's queries that are accepted under the right name."""
    false_accepts: float
    """The share of strangers' queries that are accepted under any name."""


def nearest_is_right(distances: np.ndarray, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """For each query, whether its own person is strictly the nearest.

    The mean is the rank-1 rate or, with one picture each of N people, N-way one-shot accuracy.

    >>> nearest_is_right(np.array([[1, 2], [1, 2]]), np.array([7, 8]), np.array([7, 8])).tolist()
    [True, False]
    """
    own = queries[:, None] == gallery
    nearest_own = np.where(own, distances, np.inf).min(axis=1)
    return nearest_own < np.where(own, np.inf, distances).min(axis=1)


def open_set(
    distances: np.ndarray, queries: np.ndarray, gallery: np.ndarray, threshold: float
) -> OpenSet:
    """Identification that may say "not recognised". Some queries must be strangers, some not."""
    enrolled, accepted = np.isin(queries, gallery), distances.min(axis=1) <= threshold
    identified = accepted & nearest_is_right(distances, queries, gallery)
    return OpenSet(float(identified[enrolled].mean()), float(accepted[~enrolled].mean()))
