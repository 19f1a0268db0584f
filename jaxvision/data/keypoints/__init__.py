"""Faces, bodies or other things with named points."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxvision.data.boxes import Example, cut
from jaxvision.data.boxes.columns import ImageInfo, examples_of
from jaxvision.data.io.images import ImageSource, image_size, naming
from jaxvision.errors import UserError


def box_around(points: np.ndarray) -> np.ndarray:
    """Returns the `xyxy` box around the points `[..., points, 2]` that are not NaN."""
    return np.concatenate([np.fmin.reduce(points, -2), np.fmax.reduce(points, -2)], axis=-1)


class Subject(NamedTuple):
    """A keypoint instance, such as a face, in an image of its own or a window of a larger one."""

    example: Example
    """The whole image, with a box for everything in it that is not background."""
    points: np.ndarray
    """`[points, 2]`: x and y in the window's pixels. NaN where a point is not labelled."""
    diagonal: float
    """The diagonal of its box."""
    window: tuple[int, int, int, int] | None = None

    @classmethod
    def filling(cls, points: np.ndarray, locate: Callable, *, id: str, origin: str) -> "Subject":
        """Makes the subject of a whole image, whose box is that around its points."""
        return subjects_filling([whole_image(id, origin, locate)], points[None])[0]

    @property
    def size(self) -> tuple[int, int]:
        left, top, right, bottom = self.window or (0, 0, *self.example.size[::-1])
        return bottom - top, right - left

    def source(self, size: tuple[int, int] | None = None) -> ImageSource:
        """Returns its image. Asking for a window at the `size` that is needed saves decoding."""
        if self.window is None:
            return self.example.checked_source()
        return cut(self.example, np.array([self.window]), size or self.size)[0]


def whole_image(id: str, origin: str, locate: Callable) -> ImageInfo:
    with naming(f"{origin}: its image"):
        return ImageInfo(id, origin, locate, image_size(locate()))


def subjects_filling(infos: list[ImageInfo], points: np.ndarray) -> list[Subject]:
    """Does as `Subject.filling`, for `[images, points, 2]` at once."""
    boxes, sizes = box_around(points), np.reshape([info.size for info in infos], (-1, 2))
    sides = boxes[:, 2:] - boxes[:, :2]
    # One point, or a row of them, has no area for a crop to miss, so the box is made thicker.
    lacking = np.maximum(0.1 * sizes.min(axis=1) - sides.min(axis=1), 0)
    avoided, labels = boxes + np.outer(lacking / 2, [-1, -1, 1, 1]), np.zeros(len(boxes), np.int32)
    examples = examples_of(infos, np.arange(len(boxes)), boxes=avoided, labels=labels)
    diagonals = np.where(sides.any(axis=1), np.hypot(*sides.T), np.hypot(*sizes.T))
    return list(map(Subject, examples, points, diagonals.tolist()))


@dataclasses.dataclass(frozen=True, eq=False)
class Subjects(Sequence[Subject]):
    subjects: Sequence[Subject] = dataclasses.field(repr=False)
    names: tuple[str, ...]
    """The names of the points."""
    skipped: int = 0
    """How many more the source lists, with no point labelled."""

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, index: Any) -> Any:
        chosen = self.subjects[index]
        return self.subset(chosen) if isinstance(index, slice) else chosen

    def subset(self, subjects: Iterable[Subject]) -> "Subjects":
        return dataclasses.replace(self, subjects=list(subjects))

    def points(self) -> np.ndarray:
        return np.stack([subject.points for subject in self.subjects])

    def sizes(self) -> np.ndarray:
        return np.array([subject.size for subject in self.subjects])

    def examples(self) -> list[Example]:
        return list(dict.fromkeys(subject.example for subject in self.subjects))

    def with_names(self, names: Sequence[str], source: str) -> "Subjects":
        """Puts the points in the order of `names`. Those that are missing count as not labelled."""
        places = {_letters(name): place for place, name in enumerate(self.names)}
        order = [places.get(_letters(name), -1) for name in names]
        points = np.pad(self.points(), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)[:, order]
        kept = [
            s._replace(points=p) for s, p in zip(self, points, strict=True) if np.isfinite(p).any()
        ]
        if not kept:
            raise UserError(
                f"{source}: none of its points ({', '.join(self.names[:5])}) is one that the run "
                f"knows ({', '.join(names[:5])})"
            )
        return Subjects(kept, tuple(names), self.skipped + len(self) - len(kept))

    def fingerprint(self) -> str:
        """Hashes the ids and the labels."""
        digest = hashlib.sha256(ascii((self.names, [s.example.id for s in self])).encode())
        digest.update(np.nan_to_num(self.points()).astype("<f8").tobytes())
        return digest.hexdigest()[:16]


def refuse_nonsense(subjects: Subjects) -> None:
    """Raises a UserError if the points cannot be pixels of their images."""
    reach = np.nanmax(np.abs(subjects.points()), axis=(1, 2))
    if (far := reach > 10 * subjects.sizes().max(axis=1) + 1000).any():
        origin = subjects[far.argmax()].example.origin
        raise UserError(f"{origin}: {reach[far.argmax()]:g} lies far outside the image")
    if reach.max() <= 2 and subjects.sizes().min() > 16:
        raise UserError(
            f"{subjects[0].example.origin}: every point lies in the image's corner; "
            "points are given in pixels, not in fractions of the image"
        )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
