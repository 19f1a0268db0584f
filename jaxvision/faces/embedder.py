"""A face network as a predictor: images of any size in, unit vectors out."""

import dataclasses
import hashlib
import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data, migration, ops, training
from jaxvision.backend import on_cpu
from jaxvision.data.identities.batches import ORIENTATIONS, orient
from jaxvision.data.io.images import ImageSource, read_image, without_profile
from jaxvision.errors import UserError
from jaxvision.faces.alignment import COPY, Align, open_aligner
from jaxvision.faces.calibration import Calibration, read_calibration
from jaxvision.inference import Predictor, Prepared, is_several
from jaxvision.models.faces.facenet import FACENET, FaceNet
from jaxvision.models.faces.siamese import ClassCentres, PairHead, Siamese
from jaxvision.run import Run
from jaxvision.training.checkpoints import to_arrays


@dataclasses.dataclass(frozen=True, kw_only=True)
class FacesSpec(training.BackboneSpec):
    TASK = "faces"

    image_size: int
    """The side of the square that every image becomes."""
    embedding_size: int = 128
    drawings: bool = False
    aligned: bool = False
    head: Literal["centres", "pairs"] | None = None
    """The weights that the loss needs: ArcFace's class centres, or the pair classifier."""
    people: int = 0
    """How many people have a centre."""
    identities: str = ""
    """A short hash of each one's name, with spaces between."""

    @property
    def orientations(self) -> int:
        return ORIENTATIONS if self.drawings else 1

    @property
    def views(self) -> int:
        """In how many orientations an image is embedded."""
        if self.backbone == FACENET:
            return 1  # So that its embeddings stay those of the library that it came from.
        return ORIENTATIONS if self.drawings else 2

    @property
    def output_size(self) -> int:
        return self.embedding_size * self.orientations

    def prepare(self, source: ImageSource, align: Align | None = None) -> np.ndarray:
        """Reads an image as the network takes it. Profiles are ignored, so galleries stay valid."""
        if align:
            return align(without_profile(source), self.image_size)
        if self.drawings:
            return data.read_drawing(source, self.image_size)
        return read_image(source, size=(self.image_size, self.image_size), srgb=False)

    def _build_head(self, rngs: nnx.Rngs) -> ClassCentres | PairHead | None:
        if self.head == "centres":
            return ClassCentres(self.people * self.orientations, self.embedding_size, rngs=rngs)
        return PairHead(self.embedding_size) if self.head == "pairs" else None

    def build_backbone(self, own: Any, weights: Path | None, rngs: nnx.Rngs) -> Any:
        is_whole = self.backbone == FACENET and own is None
        return None if is_whole else super().build_backbone(own, weights, rngs)

    def build(self, backbone: Any, rngs: nnx.Rngs) -> Siamese | FaceNet:
        head = self._build_head(rngs)
        if self.backbone == FACENET:
            return FaceNet(head=head)
        return Siamese(backbone, self.image_size, self.embedding_size, head=head, rngs=rngs)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> "Embedder":
        return Embedder(model, self)

    def open(self, run: Run, model: Any) -> "Embedder":
        """Makes the embedder. BatchNorm stays unfolded, as galleries know it by its weights."""
        embedder = Embedder(model, self, open_aligner(run.folder / COPY) if self.aligned else None)
        validated = training.best_figures(run)
        embedder.calibration = read_calibration(run.folder, embedder.fingerprint, validated)
        return embedder

    def class_axes(self) -> dict[str, training.ClassAxis]:
        classes = itertools.product(self.identities.split(), range(self.orientations))
        return {"head.centres": training.ClassAxis(0, list(classes))}


def _embed(spec: FacesSpec, model: Siamese, images: Array) -> Array:
    views = jnp.stack([orient(images, view) for view in range(spec.views)], axis=1)
    embeddings = model.whitening(model(views.reshape(-1, *images.shape[1:])))
    embeddings = embeddings.reshape(len(images), spec.views, -1)
    # A mirrored face is the same face, so its views agree. A drawing's each tell something else.
    joined = embeddings.reshape(len(images), -1) if spec.drawings else embeddings.sum(axis=1)
    return ops.l2_normalize(joined)


class Embedder(Predictor[np.ndarray]):
    """Embeds an image of one face, or a list of them: uint8 arrays, Pillow images or paths."""

    TASK = "faces"
    calibration: Calibration | None = None
    """Set when a run is loaded. An imported model has none at first."""

    def __init__(
        self, model: Siamese | FaceNet, spec: FacesSpec, align: Align | None = None
    ) -> None:
        super().__init__(model, _embed, spec, batch_size=(32 if on_cpu() else 512) // spec.views)
        self.spec, self.align = spec, align

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal only for models whose embeddings can be compared."""
        digest = hashlib.sha256(f"{self.spec.image_size} {self.spec.drawings}".encode())
        weights = to_arrays(self.weights)
        scales = migration.version_1_scales(list(weights))
        for name, weight in weights.items():
            digest.update(np.asarray(weight * scales.get(name, 1), "<f4").tobytes())
        return digest.hexdigest()[:16]

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise UserError(
                "an imported model has no threshold until it is calibrated; "
                "run `jaxvision faces calibrate RUN --data PEOPLE`"
            )
        return self.calibration

    def prepare(self, image: ImageSource) -> Prepared:
        return Prepared(self.spec.prepare(image, self.align))

    def __call__(self, images: Any, **options: Any) -> np.ndarray:
        """Gives `[size]` for an image, `[images, size]` for a list."""
        embeddings = np.array(super().__call__(images, **options), np.float32)
        return embeddings.reshape(-1, self.spec.output_size) if is_several(images) else embeddings

    def embed_prepared(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Embeds images that `spec.prepare` made."""
        return np.stack(list(self.stream_prepared(Prepared(images[i]) for i in range(len(images)))))
