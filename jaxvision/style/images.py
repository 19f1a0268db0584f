"""Sizing and recolouring images on the host, within its memory. Shapes are (height, width)."""

import math

import numpy as np
from PIL import Image

from jaxvision.backend import compute_dtype, device_bytes
from jaxvision.config.style import SMALLEST_SIDE
from jaxvision.errors import UserError

type Shape = tuple[int, int]


def shape_at(shape: tuple[int, ...], long_side: float) -> Shape:
    """The same proportions at another size, but never too thin for VGG's deepest layer."""
    height, width = (round(side * long_side / max(shape[:2])) for side in shape[:2])
    return max(height, SMALLEST_SIDE), max(width, SMALLEST_SIDE)


def resize(image: np.ndarray, shape: Shape) -> np.ndarray:
    """With Lanczos' filter, since a softer one would wipe the finest strokes off a painting."""
    return np.asarray(Image.fromarray(image).resize(shape[::-1], Image.Resampling.LANCZOS))


def to_bytes(image: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(image, 0, 255)).astype(np.uint8)


def with_colours_of(photograph: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The image's light and dark with the photograph's hues. Both have the same shape."""
    light, _, _ = Image.fromarray(image).convert("YCbCr").split()
    _, *hues = Image.fromarray(photograph).convert("YCbCr").split()
    return np.asarray(Image.merge("YCbCr", [light, *hues]).convert("RGB"))


def has_layout_of(photograph: np.ndarray, image: np.ndarray) -> bool:
    """Tells whether the image has its broad edges where the photograph has, as a preview does."""
    a, b = (np.ravel(np.gradient(resize(x, (32, 32)).mean(axis=-1))) for x in (photograph, image))
    return bool(a @ b > 0.4 * np.linalg.norm(a) * np.linalg.norm(b))


# Measured in float32. bfloat16 needs half as much for each pixel.
_FIXED_BYTES = 1e9

VGG_BYTES_PER_PIXEL = 2800
"""For VGG-16's value and gradient, with L-BFGS's history."""


def require_memory(
    name: object, shape: Shape, remedy: str, *, bytes_per_pixel: int = VGG_BYTES_PER_PIXEL
) -> None:
    narrowing = np.dtype(compute_dtype()).itemsize / 4
    needed = _FIXED_BYTES + math.prod(shape) * bytes_per_pixel * narrowing
    if needed > device_bytes():
        raise UserError(
            f"{name}: {shape[1]} x {shape[0]} pixels need about {needed / 1e9:.1f} GB, but the "
            f"device has {device_bytes() / 1e9:.1f} GB; use a smaller {remedy}"
        )
