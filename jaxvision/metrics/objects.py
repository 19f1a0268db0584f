"""The true and the detected objects of a whole data set, as flat columns."""

from typing import NamedTuple

import numpy as np


class Truth(NamedTuple):
    image: np.ndarray
    """The index of each object's image. Of equal scores, the lower index ranks first."""
    boxes: np.ndarray
    labels: np.ndarray
    areas: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray


class Found(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
