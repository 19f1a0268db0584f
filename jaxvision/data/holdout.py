"""Draws a validation set from data that has none."""

from typing import NamedTuple

import numpy as np

from jaxvision.data.hashes import around_an_outlier, neighbours

HELD_OUT_SHARE = 0.1

TRAIN, VAL, SPARE = 0, 1, 2
"""The sides of a split. A spare example is too like one in val to be trained on."""


class Stratum(NamedTuple):
    """Units of one sort, such as images with objects, of which `quota` are to be held out."""

    units: list[list[int]]
    """The examples of each, which stay together. The first units are the first to be held out."""
    quota: int


def draw_plainly(strata: list[Stratum], count: int) -> np.ndarray:
    """Returns each example's side, going by the order alone, as version 0.1.0 did."""
    sides = np.full(count, TRAIN)
    sides[[index for units, quota in strata for unit in units[:quota] for index in unit]] = VAL
    return sides


def _join(groups: np.ndarray, members: np.ndarray) -> None:
    if len(members) > 1 and len(labels := np.unique(groups[members])) > 1:
        groups[np.isin(groups, labels)] = labels[0]


def _group(hashes: np.ndarray, units: np.ndarray, most: float, only_copies: bool) -> np.ndarray:
    """Labels each example with its group, which has the examples of its unit and those near it.

    A group of more than `most` may be one camera's, and is divided by its own measure of nearness.
    """
    groups = units.copy()
    for near in neighbours(hashes, only_copies=only_copies):
        _join(groups, near)
    labels, sizes = np.unique(groups, return_counts=True)
    for label in labels[(sizes > most) & (sizes < len(groups))]:
        own = groups == label
        groups[own] = _group(hashes[own], units[own], most, only_copies)
    return groups


class _Draw:
    """A split in the making, which never takes the last object of a class out of training."""

    def __init__(self, classes: list[np.ndarray]) -> None:
        self.sides, self._classes = np.full(len(classes), TRAIN), classes
        self._left = np.bincount(np.concatenate(classes))

    def take(self, val: np.ndarray, spare: np.ndarray | tuple = ()) -> bool:
        leaving = np.concatenate([self._classes[index] for index in (*val, *spare)])
        lost = np.bincount(leaving, minlength=len(self._left))
        if ((lost > 0) & (lost >= self._left)).any():
            return False
        self._left -= lost
        self.sides[list(spare)], self.sides[val] = SPARE, VAL
        return True

    def take_small_groups(self, strata: list[Stratum], groups: np.ndarray) -> None:
        units = np.bincount([groups[unit[0]] for stratum in strata for unit in stratum.units])
        for own, quota in strata:
            firsts = np.array([unit[0] for unit in own], int)
            wanted = quota - np.sum(self.sides[firsts] == VAL)
            for first in firsts:
                size = units[groups[first]]
                is_open = wanted > 0 and self.sides[first] == TRAIN and size <= wanted + quota / 2
                if is_open and self.take(np.flatnonzero(groups == groups[first])):
                    wanted -= size

    def take_a_large_group(self, groups: np.ndarray, least: float, most: float) -> bool:
        labels, sizes = np.unique(groups[self.sides == TRAIN], return_counts=True)
        fitting = [labels[i] for i in sizes.argsort(kind="stable") if least <= sizes[i] <= most]
        return any(self.take(np.flatnonzero(groups == label)) for label in fitting)

    def cut_a_group(
        self, groups: np.ndarray, units: np.ndarray, hashes: np.ndarray, n: int
    ) -> bool:
        """Takes one end of the largest group, such as a video, and spares what borders on it."""
        own = np.flatnonzero(groups == np.bincount(groups[self.sides == TRAIN]).argmax())
        is_val = np.isin(units[own], units[own[around_an_outlier(hashes[own])[:n]]])
        borders = np.array([is_val[near].any() for near in neighbours(hashes[own])])
        is_spare = np.isin(units[own], units[own[borders]]) & ~is_val
        is_cheap = np.sum(is_val | is_spare) <= len(groups) / 2
        return bool(is_cheap) and self.take(own[is_val], own[is_spare])


def draw(
    strata: list[Stratum], hashes: np.ndarray, classes: list[np.ndarray], join_near: bool
) -> np.ndarray:
    """Returns each example's side, with near-duplicates on one side wherever that is possible.

    `classes` has the labels of each example. Without `join_near`, only copies stay together. Data
    with no near-duplicates and no rare class is split as `draw_plainly` splits it.
    """
    plain, units = draw_plainly(strata, len(hashes)), np.arange(len(hashes))
    for unit in (unit for stratum in strata for unit in stratum.units):
        units[unit] = unit[0]
    wanted, most = np.sum(plain == VAL), max(len(units) / 5, min(len(units) / 2, 50))
    groups, split = _group(hashes, units, most, not join_near), _Draw(classes)
    split.take_small_groups(strata, groups)
    held = np.sum(split.sides == VAL)
    if not join_near:  # People: a validation needs its full number of them.
        firsts = [unit[0] for unit in strata[0].units]
        if np.sum(split.sides[firsts] == VAL) >= strata[0].quota:
            return split.sides
    elif (
        2 * held >= wanted
        or split.take_a_large_group(groups, max(2, wanted / 2 - held), most)
        or split.cut_a_group(groups, units, hashes, wanted - held)
    ):
        return split.sides
    split = _Draw(classes)
    split.take_small_groups(strata, units)
    return split.sides if (split.sides == VAL).any() else plain
