"""Subjects with landmarks on canvases of one shape."""

from typing import Any, NamedTuple

import numpy as np

from jaxvision.data.batches import CachedSequence
from jaxvision.data.io.images import naming
from jaxvision.data.keypoints import Subjects
from jaxvision.data.letterbox import Letterbox


class PointLetterbox(Letterbox):
    """A letterbox that also moves points, which unlike boxes are not clipped to the image."""

    def points_to_canvas(self, points: np.ndarray) -> np.ndarray:
        return points * np.divide(self.scaled, self.original)[::-1] + self.corner[::-1]

    def points_to_original(self, points: np.ndarray) -> np.ndarray:
        return (points - self.corner[::-1]) / np.divide(self.scaled, self.original)[::-1]


class PointBatch(NamedTuple):
    """Images on one canvas, with points in its pixels. A background has none `labelled`."""

    images: Any
    points: Any
    labelled: Any


class PointCanvases(CachedSequence[PointBatch]):
    """Subjects, letterboxed. What is not cached streams."""

    def __init__(
        self, subjects: Subjects, canvas: tuple[int, int], *, cache_bytes: int | None = None
    ) -> None:
        self.subjects, self.canvas = subjects, canvas
        super().__init__(len(subjects), cache_bytes)
        moved = np.array(
            [self.letterbox(i).points_to_canvas(s.points) for i, s in enumerate(subjects)],
            np.float32,
        )
        self._points, self._labelled = np.nan_to_num(moved), ~np.isnan(moved[..., 0])

    def letterbox(self, index: int) -> PointLetterbox:
        return PointLetterbox(self.subjects[index].size, self.canvas)

    def paint(self, index: int) -> np.ndarray:
        subject, letterbox = self.subjects[index], self.letterbox(index)
        with naming(f"{subject.example.origin}: its image"):
            return letterbox.paint(subject.source(letterbox.scaled))

    def check(self, index: int) -> None:
        self.subjects[index].example.checked_source()

    def __getitem__(self, index: Any) -> Any:
        return PointBatch(self._images[index], self._points[index], self._labelled[index])

    def blank(self) -> PointBatch:
        """Returns an example with no point labelled, to put a background image in."""
        return self[0]._replace(labelled=np.zeros_like(self._labelled[0]))
