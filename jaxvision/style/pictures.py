"""Sizing and recolouring pictures on the host. Shapes are (height, width)."""

import numpy as np
from PIL import Image

from jaxvision.config.style import SMALLEST_SIDE

Shape = tuple[int, int]


def shape_at(shape: tuple[int, ...], long_side: float) -> Shape:
    """The same proportions at another size, but never too thin for VGG's deepest layer."""
    height, width = (round(side * long_side / max(shape[:2])) for side in shape[:2])
    return max(height, SMALLEST_SIDE), max(width, SMALLEST_SIDE)


def resize(picture: np.ndarray, shape: Shape) -> np.ndarray:
    """With Lanczos' filter, since a softer one would wipe the finest strokes off a painting."""
    return np.asarray(Image.fromarray(picture).resize(shape[::-1], Image.Resampling.LANCZOS))


def to_bytes(picture: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(picture, 0, 255)).astype(np.uint8)


def with_colours_of(photograph: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """The picture's light and dark with the photograph's hues. Both have the same shape."""
    light, _, _ = Image.fromarray(picture).convert("YCbCr").split()
    _, *hues = Image.fromarray(photograph).convert("YCbCr").split()
    return np.asarray(Image.merge("YCbCr", [light, *hues]).convert("RGB"))
