"""How torchvision's detectors resize an image, which their weights have come to expect."""

from typing import NamedTuple

import numpy as np

_MEAN_COLOUR = 255 * np.array([0.485, 0.456, 0.406], np.float32)
"""What the backbone's normalisation turns into 0."""


def _stretch(pixels: np.ndarray, length: int, axis: int) -> np.ndarray:
    """Linear interpolation between two neighbours. Unlike Pillow's, it does not blur to shrink."""
    old = pixels.shape[axis]
    place = np.clip((np.arange(length) + 0.5) * old / length - 0.5, 0, old - 1)
    low = place.astype(int)
    share = (place - low).astype(np.float32).reshape(-1, *[1] * (2 - axis))
    before, after = (pixels.take(index, axis, mode="clip") for index in (low, low + 1))
    return before * (1 - share) + after * share


class Rescaling(NamedTuple):
    """An image as large as `limits` on its short and long sides allow, padded to 32 pixels."""

    original: tuple[int, ...]
    limits: tuple[int, int]

    @property
    def scaled(self) -> np.ndarray:
        scale = np.divide(self.limits, sorted(self.original)).min()
        return np.maximum(np.multiply(self.original, scale).astype(np.int32), 1)

    def paint(self, pixels: np.ndarray) -> np.ndarray:
        height, width = self.scaled
        canvas = np.tile(_MEAN_COLOUR, (height + -height % 32, width + -width % 32, 1))
        canvas[:height, :width] = _stretch(_stretch(pixels, width, 1), height, 0)
        return canvas

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        size = np.tile(self.original[::-1], 2)
        return np.minimum(boxes * size / np.tile(self.scaled[::-1], 2), size).astype(np.float32)
