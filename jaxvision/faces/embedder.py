"""A network as a predictor: images of any size in, unit vectors out."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import ops
from jaxvision.backend import on_cpu
from jaxvision.data.identities.batches import orient
from jaxvision.data.io.images import ImageSource
from jaxvision.errors import UserError
from jaxvision.faces.alignment import Align
from jaxvision.faces.calibration import Calibration
from jaxvision.faces.plan import FacesPlan
from jaxvision.inference import Predictor, Prepared, is_several
from jaxvision.models.faces.facenet import FaceNet
from jaxvision.models.faces.siamese import Siamese


def _embed(plan: FacesPlan, model: Siamese, images: Array) -> Array:
    views = jnp.stack([orient(images, view) for view in range(plan.views)], axis=1)
    embeddings = model.whitening(model(views.reshape(-1, *images.shape[1:])))
    embeddings = embeddings.reshape(len(images), plan.views, -1)
    # A mirrored face is the same face, so its views agree. A drawing's each tell something else.
    joined = embeddings.reshape(len(images), -1) if plan.drawings else embeddings.sum(axis=1)
    return ops.l2_normalize(joined)


class Embedder(Predictor[np.ndarray]):
    """Embeds an image of one face, or a list of them: uint8 arrays, Pillow images or paths."""

    calibration: Calibration | None = None
    """Set when a run is loaded. An imported model has none at first."""

    def __init__(
        self, model: Siamese | FaceNet, plan: FacesPlan, align: Align | None = None
    ) -> None:
        super().__init__(model, _embed, plan, batch_size=(32 if on_cpu() else 512) // plan.views)
        self.plan, self.align = plan, align

    @cached_property
    def fingerprint(self) -> str:
        """Equal only for models whose embeddings can be compared."""
        digest = hashlib.sha256(f"{self.plan.image_size} {self.plan.drawings}".encode())
        for weight in jax.tree.leaves(self.weights):
            digest.update(np.asarray(weight, "<f4").tobytes())
        return digest.hexdigest()[:16]

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise UserError(
                "an imported model has no threshold until it is calibrated; "
                "run `jaxvision faces calibrate RUN --data PEOPLE`"
            )
        return self.calibration

    def prepare(self, image: ImageSource) -> Prepared:
        return Prepared(self.plan.prepare(image, self.align))

    def __call__(self, images: Any, **options: Any) -> np.ndarray:
        """`[size]` for an image, `[images, size]` for a list."""
        embeddings = np.array(super().__call__(images, **options), np.float32)
        return embeddings.reshape(-1, self.plan.output_size) if is_several(images) else embeddings

    def embed_prepared(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """For images that `plan.prepare` made."""
        return np.stack(list(self.stream_prepared(Prepared(images[i]) for i in range(len(images)))))
