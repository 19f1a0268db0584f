"""What the points are to each other: their usual places, their mirror images, and the eyes."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from jaxvision.data.subjects import Subjects
from jaxvision.errors import UserError

_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])|^[lr](?=eye|ear|mouth)")
_STEADY, _SYMMETRIC = 0.7, 0.15
"""In radii of a subject: the mean shape's least radius, and how far from symmetric it is."""
_EYES_OF_A_FACE = 0.12
"""Of the box's diagonal. The eyes of a whole body lie too close to measure by."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Anatomy:
    names: tuple[str, ...]
    mirror: tuple[int, ...] | None
    """The point that each becomes in a mirror image. None if that cannot be told."""
    eyes: tuple[tuple[int, ...], tuple[int, ...]] | None
    """The points of each eye, if errors are measured in eye distances."""
    template: tuple[tuple[float, float], ...]
    """Each point's usual place, as shares of the square around the picture."""

    def lengths(self, subjects: Subjects) -> np.ndarray:
        """What each subject's errors are divided by: its eye distance, else its box's diagonal."""
        diagonals = np.array([subject.diagonal for subject in subjects])
        if self.eyes is None:
            return diagonals
        apart = _eye_distances(subjects.points(), self.eyes)
        return np.where(apart > 0, apart, diagonals)


def _eye_distances(points: np.ndarray, eyes: Sequence[Sequence[int]]) -> np.ndarray:
    left, right = (points[:, list(eye)].mean(axis=1) for eye in eyes)
    return np.nan_to_num(np.linalg.norm(left - right, axis=-1))


def _eyes(subjects: Subjects) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    sides: dict[str, list[int]] = {"l": [], "r": []}
    for index, name in enumerate(map(str.lower, subjects.names)):
        if "eye" in name and "brow" not in name and (side := _SIDE.search(name)):
            sides[side[0][0]].append(index)
    if not all(sides.values()):
        return None
    eyes = tuple(sides["l"]), tuple(sides["r"])
    shares = _eye_distances(subjects.points(), eyes) / [subject.diagonal for subject in subjects]
    return eyes if shares.any() and np.median(shares[shares > 0]) > _EYES_OF_A_FACE else None


def _mirror_by_shape(points: np.ndarray) -> np.ndarray | None:
    """Pairs the points by where they usually lie, if that is steady and symmetric."""
    whole = points[np.isfinite(points).all(axis=(1, 2))]
    if not len(whole):
        return None
    centred = whole - whole.mean(axis=1, keepdims=True)
    radii = np.sqrt((centred**2).sum(axis=-1).mean(axis=-1))[:, None, None]
    shape = (centred / np.maximum(radii, 1e-9)).mean(axis=0)
    misses = np.linalg.norm(shape[:, None] * [-1, 1] - shape, axis=-1)
    steady = np.sqrt((shape**2).sum(axis=-1).mean()) > _STEADY
    return misses.argmin(axis=1) if steady and misses.min(axis=1).max() < _SYMMETRIC else None


def mirror_order(names: Sequence[str], points: np.ndarray) -> tuple[int, ...] | None:
    """Pairs left with right by name, and points whose names have no side by their places."""
    plain = [name.lower() for name in names]
    opposite = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in plain]
    if not set(opposite) <= set(plain):
        return None
    order, own = np.array([plain.index(name) for name in opposite]), np.arange(len(names))
    by_shape, sideless = _mirror_by_shape(points), order == own
    if by_shape is not None and sideless.sum() > 1:
        order = np.where(sideless, by_shape, order)
    elif sideless.all() and len(names) > 1:
        return None
    return tuple(order.tolist()) if (order[order] == own).all() else None


def measure_anatomy(subjects: Subjects, source: str) -> Anatomy:
    points, sizes = subjects.points(), subjects.sizes()[:, None, ::-1]
    if (never := np.isnan(points).all(axis=(0, 2))).any():
        name = subjects.names[never.argmax()]
        raise UserError(f"{source}: no training picture has the point {name}; leave it out")
    places = 0.5 + np.nanmean((points - sizes / 2) / sizes.max(axis=-1, keepdims=True), axis=0)
    return Anatomy(
        names=subjects.names,
        mirror=mirror_order(subjects.names, points),
        eyes=_eyes(subjects),
        template=tuple(map(tuple, places.round(4).tolist())),
    )
