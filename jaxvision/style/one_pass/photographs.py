"""A data set's images as squares of one size. Its labels are ignored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxvision.data import Dataset, read_image
from jaxvision.data.batches import ImageCache
from jaxvision.data.io.images import image_size


class Squares(Sequence[np.ndarray]):
    """The middle of each image. A letterbox would teach the network to paint grey bars."""

    def __init__(self, dataset: Dataset, side: int) -> None:
        self._dataset, self._side = dataset, side
        self._images = ImageCache(self._cut, len(dataset))

    def _cut(self, index: int) -> np.ndarray:
        source, side = self._dataset[index].locate(), self._side
        size = image_size(source)
        height, width = (round(length * side / min(size)) for length in size)
        top, left = (height - side) // 2, (width - side) // 2
        return read_image(source, size=(height, width))[top : top + side, left : left + side].copy()

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        return self._images[index]

    def preload(self) -> None:
        self._images.preload()
