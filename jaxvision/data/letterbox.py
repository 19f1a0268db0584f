"""Fitting an image of any shape on a canvas of fixed shape, and finding the way back."""

from typing import NamedTuple

import numpy as np

from jaxvision.data.io.images import ImageSource, read_image

BACKGROUND = 114


class Letterbox(NamedTuple):
    """An image scaled to fit a canvas and centred on it. All sizes are (height, width)."""

    original: tuple[int, int]
    canvas: tuple[int, int]

    @property
    def scaled(self) -> tuple[int, int]:
        scale = min(self.canvas[0] / self.original[0], self.canvas[1] / self.original[1])
        return max(1, round(self.original[0] * scale)), max(1, round(self.original[1] * scale))

    @property
    def corner(self) -> tuple[int, int]:
        return (self.canvas[0] - self.scaled[0]) // 2, (self.canvas[1] - self.scaled[1]) // 2

    def _scale_and_shift(self) -> tuple[np.ndarray, np.ndarray]:
        scale = np.divide(self.scaled, self.original)
        return np.tile(scale[::-1], 2), np.tile(self.corner[::-1], 2)

    def _inside(self, boxes: np.ndarray) -> np.ndarray:
        return np.clip(boxes, 0, np.tile(self.original[::-1], 2))

    def paint(self, source: ImageSource) -> np.ndarray:
        (top, left), (height, width) = self.corner, self.scaled
        canvas = np.full((*self.canvas, 3), BACKGROUND, np.uint8)
        canvas[top : top + height, left : left + width] = read_image(source, size=self.scaled)
        return canvas

    def to_canvas(self, boxes: np.ndarray) -> np.ndarray:
        scale, shift = self._scale_and_shift()
        return (self._inside(boxes) * scale + shift).astype(np.float32)

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        scale, shift = self._scale_and_shift()
        return self._inside((boxes - shift) / scale).astype(np.float32)


def usual_shape(sizes: np.ndarray) -> np.ndarray:
    """Gives the sides as shares of the long one, such that most images fit with little border."""
    shape = np.quantile(sizes / sizes.max(axis=1, keepdims=True), 0.75, axis=0)
    return shape / shape.max()


def canvas_of(long_side: float, shape: np.ndarray) -> tuple[int, int]:
    """Finds the nearest canvas whose sides are multiples of 32, as the backbones need."""
    height, width = (32 * max(1, round(round(long_side / 32) * share)) for share in shape)
    return height, width
