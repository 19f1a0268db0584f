"""Training images with their selective search proposals."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import data
from jaxvision.console import track
from jaxvision.data.batches import ImageCache
from jaxvision.data.proposals import cached_selective_search, propose_on_canvas
from jaxvision.detection.rcnn.predictor import RcnnSpec
from jaxvision.threads import map_ahead

_CACHE_BYTES = 1 << 27
_PIXELS_SEARCHED_A_SECOND = 3e5
_CROPS_A_SECOND = 400
"""Both on two cores. They do not follow the machine, so that a resume picks the same images."""
_FEWEST_IMAGES = 16


def _evenly(dataset: data.Dataset, count: float) -> data.Dataset:
    count = min(len(dataset), max(int(count), _FEWEST_IMAGES))
    return dataset.subset(dataset[index * len(dataset) // count] for index in range(count))


def searchable_images(canvas: tuple[int, int], seconds: float) -> float:
    return seconds / 3 * _PIXELS_SEARCHED_A_SECOND / math.prod(canvas)


def within_time(
    spec: RcnnSpec, train: data.Dataset, val: data.Dataset, seconds: float | None
) -> tuple[data.Dataset, data.Dataset]:
    """Keeps as many images as can be searched in a third of the time, and validated in a tenth."""
    if seconds is None or not spec.searches:
        return train, val
    searchable = searchable_images(spec.image_size, seconds)
    val = _evenly(val, max(searchable / 5, searchable - len(train)))
    if spec.kind == "rcnn":
        val = _evenly(val, seconds / 10 * _CROPS_A_SECOND / spec.proposals)
    return _evenly(train, searchable - len(val)), val


class Searched(NamedTuple):
    labelled: data.Batch
    proposals: Any


def augment_searched(keys: Array, searched: Searched, settings: data.Augmentation) -> Searched:
    """Augments images with their proposals. Those that leave the view become flat."""
    (images, boxes, labels, crowd), proposals = searched
    count, spare = labels.shape[1], ((0, 0), (0, proposals.shape[1]))
    joined = jnp.hstack([boxes, proposals]), jnp.pad(labels, spare), jnp.pad(crowd, spare)
    images, boxes, labels, _ = data.augment(keys, data.Batch(images, *joined), settings=settings)
    proposals = jnp.where(labels[..., None] >= 0, boxes, 0)[:, count:]
    return Searched(data.Batch(images, boxes[:, :count], labels[:, :count], crowd), proposals)


class SearchedCanvases(Sequence[Searched]):
    """Canvases with their proposals. It searches ahead as many images as its cache holds."""

    def __init__(self, canvases: data.Canvases, count: int) -> None:
        self._canvases, self._count = canvases, count
        self.proposals = ImageCache(self._search, len(canvases), _CACHE_BYTES)
        held = self.proposals.capacity
        for _ in track(map_ahead(self.__getitem__, range(held), 16), "Selective search", held):
            pass

    def _search(self, index: int) -> np.ndarray:
        canvas, letterbox = self._canvases[index].images, self._canvases.letterbox(index)
        return propose_on_canvas(canvas, letterbox, self._count, cached_selective_search)

    def __len__(self) -> int:
        return len(self._canvases)

    def __getitem__(self, index: Any) -> Any:
        return Searched(self._canvases[index], self.proposals[index])
