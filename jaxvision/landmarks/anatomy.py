"""What the points are to each other: their usual places, their mirror images, and the eyes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxvision.data.subjects import Subject, Subjects
from jaxvision.errors import UserError
from jaxvision.landmarks.mirroring import mirror_order, partners_by_name, plain_names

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
