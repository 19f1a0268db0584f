"""Training images with their selective search proposals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import data
from jaxvision.data.batches import ImageCache
from jaxvision.data.proposals import cached_selective_search, propose_on_canvas

_CACHE_BYTES = 1 << 27


class Searched(NamedTuple):
    labelled: data.Batch
    proposals: Any


def augment_searched(keys: Array, searched: Searched, settings: data.Augmentation) -> Searched:
    """The proposals travel as further objects, and those that leave the view become flat."""
    (images, boxes, labels, crowd), proposals = searched
    count, spare = labels.shape[1], ((0, 0), (0, proposals.shape[1]))
    joined = jnp.hstack([boxes, proposals]), jnp.pad(labels, spare), jnp.pad(crowd, spare)
    images, boxes, labels, _ = data.augment(keys, data.Batch(images, *joined), settings=settings)
    proposals = jnp.where(labels[..., None] >= 0, boxes, 0)[:, count:]
    return Searched(data.Batch(images, boxes[:, :count], labels[:, :count], crowd), proposals)


class SearchedCanvases(Sequence[Searched]):
    def __init__(self, canvases: data.Canvases, count: int) -> None:
        self._canvases, self._count = canvases, count
        self.proposals = ImageCache(self._search, len(canvases), _CACHE_BYTES)

    def _search(self, index: int) -> np.ndarray:
        canvas, letterbox = self._canvases[index].images, self._canvases.letterbox(index)
        return propose_on_canvas(canvas, letterbox, self._count, cached_selective_search)

    def __len__(self) -> int:
        return len(self._canvases)

    def __getitem__(self, index: Any) -> Any:
        return Searched(self._canvases[index], self.proposals[index])
