"""The shapes of a data set's images and objects, from which detectors derive their sizes."""

from typing import NamedTuple

import numpy as np

from jaxvision.data import Dataset
from jaxvision.errors import UserError


class Objects(NamedTuple):
    """The training objects, weighted so that a rare class counts nearly as much as a common one."""

    sizes: np.ndarray
    """Widths and heights, as shares of the canvas's long side."""
    weights: np.ndarray

    def side(self, quantile: float) -> float:
        sides = np.sqrt(self.sizes.prod(axis=1))
        return float(np.quantile(sides, quantile, weights=self.weights, method="inverted_cdf"))


def measure_objects(dataset: Dataset, shape: np.ndarray, source: str) -> Objects:
    image_sizes = dataset.image_sizes()[dataset.image_of_each_object()]
    boxes = np.clip(dataset.column("boxes"), 0, np.tile(image_sizes[:, ::-1], 2))
    sizes = (boxes[:, 2:] - boxes[:, :2]) * (shape / image_sizes).min(axis=1, keepdims=True)
    usable = (sizes > 0).all(axis=1) & ~dataset.column("crowd")
    if not usable.any():
        raise UserError(f"{source}: the training images have no boxes to learn from")
    labels = dataset.column("labels")[usable]
    return Objects(sizes[usable], np.bincount(labels)[labels] ** -0.75)
