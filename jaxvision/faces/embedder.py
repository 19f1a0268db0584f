"""A network as a predictor: pictures of any size in, unit vectors out."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data, ops
from jaxvision.data.images import ImageSource
from jaxvision.data.portraits import orient
from jaxvision.errors import UserError
from jaxvision.faces.calibration import Calibration
from jaxvision.faces.plan import FacesPlan
from jaxvision.models.siamese import Siamese
from jaxvision.training.devices import on_cpu


@partial(jax.jit, static_argnums=(0, 1))
def _embed(graph: Any, plan: FacesPlan, weights: dict, images: Array) -> Array:
    model = nnx.merge(graph, weights)
    views = jnp.stack([orient(images, view) for view in range(plan.views)], axis=1)
    embeddings = model.whitening(model(views.reshape(-1, *images.shape[1:])))
    embeddings = embeddings.reshape(len(images), plan.views, -1)
    # A mirrored face is the same face, so its views agree. A drawing's each tell something else.
    joined = embeddings.reshape(len(images), -1) if plan.drawings else embeddings.sum(axis=1)
    return ops.l2_normalize(joined)


def is_several(images: Any) -> bool:
    return isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4


class Embedder:
    """Embeds a picture of one face, or a list of them: uint8 arrays, Pillow images or paths."""

    calibration: Calibration
    """Set when a run is loaded."""

    def __init__(self, model: Siamese, plan: FacesPlan) -> None:
        self.model, self.plan = model, plan
        self.batch_size = (64 if on_cpu() else 512) // plan.views
        graph, weights = nnx.split(model)
        self._weights = nnx.to_pure_dict(weights)
        self._embed = partial(_embed, graph, plan, self._weights)

    @cached_property
    def fingerprint(self) -> str:
        """Equal only for models whose embeddings can be compared."""
        digest = hashlib.sha256(f"{self.plan.image_size} {self.plan.drawings}".encode())
        for weight in jax.tree.leaves(self._weights):
            digest.update(np.asarray(weight, "<f4").tobytes())
        return digest.hexdigest()[:16]

    def __call__(self, images: ImageSource | Sequence[ImageSource]) -> np.ndarray:
        """`[size]` for a picture, `[pictures, size]` for a list."""
        sources: Any = images if is_several(images) else [images]
        embeddings = np.empty((len(sources), self.plan.output_size), np.float32)
        for index, result in enumerate(self.stream(sources)):
            if isinstance(result, UserError):
                raise result
            embeddings[index] = result
        return embeddings if is_several(images) else embeddings[0]

    def stream(self, images: Sequence[ImageSource]) -> Iterator[np.ndarray | UserError]:
        """Yields each picture's embedding, or the reason why it cannot be read."""
        for start in range(0, len(images), self.batch_size):
            prepared = [self._prepare(image) for image in images[start : start + self.batch_size]]
            readable = [item for item in prepared if not isinstance(item, UserError)]
            embeddings = iter(self.embed_prepared(readable) if readable else ())
            for item in prepared:
                yield item if isinstance(item, UserError) else next(embeddings)

    def embed_prepared(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """For pictures that `plan.prepare` made. Two shapes compile: one image, and a batch."""
        if len(images) == 1:
            return np.asarray(self._embed(images[0][None]))
        batches = data.batches_in_order(images, self.batch_size)
        return np.concatenate([np.asarray(self._embed(batch))[: len(at)] for at, batch in batches])

    def _prepare(self, image: ImageSource) -> np.ndarray | UserError:
        try:
            return self.plan.prepare(image)
        except UserError as error:
            return error
