"""Choosing a canvas for a set of pictures. Sizes and shapes are (height, width)."""

import numpy as np


def usual_shape(sizes: np.ndarray) -> np.ndarray:
    """The sides as shares of the long one, so that most pictures fit with little border."""
    shape = np.quantile(sizes / sizes.max(axis=1, keepdims=True), 0.75, axis=0)
    return shape / shape.max()


def canvas_of(long_side: float, shape: np.ndarray) -> tuple[int, int]:
    """The nearest canvas whose sides are multiples of 32, as the backbones need."""
    height, width = (32 * max(1, round(round(long_side / 32) * share)) for share in shape)
    return height, width
