"""The keypoint schema: the names of the points, their mean shape and their mirror images."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from jaxvision.data.keypoints import Subject, Subjects
from jaxvision.errors import UserError

_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}

_SIDE_WORD = re.compile(r"(?<![a-z])(left|right|l|r)(?![a-z])")

_STEADY, _SYMMETRIC = 0.7, 0.15
"""In radii of a subject: the mean shape's least radius, and how far from symmetric it is."""


def plain_names(names: Sequence[str]) -> list[str]:
    """In lower case, with the words of `LShoulder` and `eyeL` set apart."""
    return [re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", n).lower() for n in names]


def _opposites(name: str) -> list[str]:
    """The name with all its side words swapped, then with each left, right, l or r alone."""
    swapped = [_SIDE_WORD.sub(lambda side: _OTHER_SIDE[side[0]], name)]
    for side in re.finditer("left|right|l|r", name):
        swapped.append(name[: side.start()] + _OTHER_SIDE[side[0]] + name[side.end() :])
    return [other for other in swapped if other != name]


def partners_by_name(plain: list[str]) -> np.ndarray:
    """Each name's counterpart on the other side, or else itself."""
    found = [next(filter(plain.__contains__, _opposites(name)), name) for name in plain]
    return np.array([plain.index(name) for name in found])


def _partners_by_place(points: np.ndarray) -> np.ndarray | None:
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
    """Pairs left with right by name, and the rest by their places. None if in doubt."""
    plain, own = plain_names(names), np.arange(len(names))
    order, by_place = partners_by_name(plain), _partners_by_place(points)
    single = [name for name, alone in zip(plain, order == own, strict=True) if alone]
    if any(map(_SIDE_WORD.search, single)):
        return None
    # Without places to go by, `paw1` and `paw2` may be a pair, and so may any that lack sides.
    numbered = len({re.sub(r"\d", "", name) for name in single}) < len(single)
    if len(single) > 1 and by_place is not None:
        order = np.where(order == own, by_place, order)
    elif numbered or len(single) == len(names) > 1:
        return None
    return tuple(order.tolist()) if (order[order] == own).all() else None


_EYES_OF_A_FACE = 0.12
"""Of the box's diagonal. The eyes of a whole body lie too close to measure by."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class KeypointSchema:
    names: tuple[str, ...]
    mirror: tuple[int, ...] | None
    """The point that each becomes in a mirror image. None if that cannot be told."""
    eyes: tuple[tuple[int, ...], tuple[int, ...]] | None
    """The points of each eye, if errors are measured in eye distances."""
    template: tuple[tuple[float, float], ...]
    """Each point's usual place, as shares of the square around the image."""

    def _diagonal(self, subject: Subject) -> float:
        """The box around a few of the points grows as it would for all in the template."""
        labelled, template = ~np.isnan(subject.points[:, 0]), np.array(self.template)
        if subject.window or labelled.all():
            return subject.diagonal
        seen, part, whole = map(_extent, (subject.points[labelled], template[labelled], template))
        return seen * whole / part if seen and part else subject.diagonal

    def _apart(self, subjects: Subjects) -> np.ndarray:
        return (
            _eye_distances(subjects.points(), self.eyes) if self.eyes else np.zeros(len(subjects))
        )

    def lengths(self, subjects: Subjects) -> np.ndarray:
        """What each subject's errors are divided by: its eye distance, else its box's diagonal."""
        apart = self._apart(subjects)
        return np.where(apart > 0, apart, list(map(self._diagonal, subjects)))

    def describe_lengths(self, subjects: Subjects) -> str:
        by_eyes = self._apart(subjects) > 0
        used = {"eye distance": by_eyes.any(), "box diagonal": not by_eyes.all()}
        return ", else ".join(name for name in used if used[name])


def _extent(points: np.ndarray) -> float:
    return float(np.hypot(*np.ptp(points, axis=0)))


def _eye_distances(points: np.ndarray, eyes: Sequence[Sequence[int]]) -> np.ndarray:
    left, right = (points[:, list(eye)].mean(axis=1) for eye in eyes)
    return np.nan_to_num(np.linalg.norm(left - right, axis=-1))


def _eyes(subjects: Subjects) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    plain = plain_names(subjects.names)
    pairs = [
        (index, other)
        for index, other in enumerate(partners_by_name(plain).tolist())
        if "eye" in plain[index] and "brow" not in plain[index] and plain[index] < plain[other]
    ]
    if not pairs:
        return None
    eyes = tuple(left for left, _ in pairs), tuple(right for _, right in pairs)
    shares = _eye_distances(subjects.points(), eyes) / [subject.diagonal for subject in subjects]
    return eyes if shares.any() and np.median(shares[shares > 0]) > _EYES_OF_A_FACE else None


def measure_schema(subjects: Subjects, source: str) -> KeypointSchema:
    points, sizes = subjects.points(), subjects.sizes()[:, None, ::-1]
    if (never := np.isnan(points).all(axis=(0, 2))).any():
        name = subjects.names[never.argmax()]
        raise UserError(f"{source}: no training image has the point {name}; leave it out")
    places = 0.5 + np.nanmean((points - sizes / 2) / sizes.max(axis=-1, keepdims=True), axis=0)
    return KeypointSchema(
        names=subjects.names,
        mirror=mirror_order(subjects.names, points),
        eyes=_eyes(subjects),
        template=tuple(map(tuple, places.round(4).tolist())),
    )
