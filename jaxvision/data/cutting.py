"""Cutting windows out of a labelled picture."""

import numpy as np
from PIL import Image

from jaxvision.data.dataset import Example
from jaxvision.data.images import read_image


def cut(example: Example, windows: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    """The `xyxy` windows at `size`, from a picture that is decoded no finer than they need."""
    zoom = min(1, 2 * size[1] / (windows[:, 2] - windows[:, 0]).min())
    height, width = np.ceil(zoom * np.array(example.size)).astype(int).tolist()
    picture = Image.fromarray(read_image(example.checked_source(), size=(height, width)))
    regions = np.clip(windows / (example.size[::-1] * 2), 0, 1) * ([width, height] * 2)
    smoothing = Image.Resampling.BILINEAR
    return [np.array(picture.resize(size[::-1], smoothing, box)) for box in regions.tolist()]
