"""Everything that defines a faces run, once the defaults have been derived."""

import dataclasses
from pathlib import Path

import numpy as np
from flax import nnx

from jaxvision import models
from jaxvision.config.faces import LossName
from jaxvision.data import Augmentation, read_image
from jaxvision.data.identities.batches import ORIENTATIONS
from jaxvision.data.identities.drawings import read_drawing
from jaxvision.data.io.images import ImageSource
from jaxvision.faces.alignment import Align
from jaxvision.losses.embeddings import Difference
from jaxvision.models.faces.facenet import FACENET, FaceNet
from jaxvision.models.faces.siamese import ClassCentres, PairHead, Siamese


@dataclasses.dataclass(frozen=True, kw_only=True)
class FacesPlan:
    NETWORK = ("drawings", "image_size", "backbone", "stages", "embedding_size")

    drawings: bool
    image_size: int
    """The side of the square that every image becomes."""
    backbone: str
    stages: int
    embedding_size: int
    people: int
    """How many people training draws from."""
    loss: LossName
    margin: float
    arcface_scale: float
    difference: Difference
    people_per_batch: int
    images_per_person: int
    learning_rate: float
    augmentation: Augmentation
    aligned: bool = False

    @property
    def batch_size(self) -> int:
        return self.people_per_batch * self.images_per_person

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
        """An image as the network takes it."""
        if align:
            return align(source, self.image_size)
        if self.drawings:
            return read_drawing(source, self.image_size)
        return read_image(source, size=(self.image_size, self.image_size))

    def with_one_more_class(self) -> "FacesPlan":
        return dataclasses.replace(self, people=self.people + 1)

    def _head(self, rngs: nnx.Rngs) -> ClassCentres | PairHead | None:
        if self.loss == "arcface":
            return ClassCentres(self.people * self.orientations, self.embedding_size, rngs=rngs)
        return PairHead(self.embedding_size) if self.loss == "pairs" else None

    def build_model(self, *, weights: Path | None = None, seed: int = 0) -> Siamese | FaceNet:
        rngs = nnx.Rngs(seed)
        if self.backbone == FACENET:
            return FaceNet(head=self._head(rngs))
        backbone = models.Backbone(self.backbone, stages=self.stages, weights=weights, rngs=rngs)
        head = self._head(rngs)
        return Siamese(backbone, self.image_size, self.embedding_size, head=head, rngs=rngs)

    def describe(self) -> str:
        side, subject = self.image_size, "drawings" if self.drawings else "photographs"
        return (
            f"  {'aligned ' * self.aligned}{subject} at {side} x {side}, in batches of "
            f"{self.people_per_batch} people x {self.images_per_person}\n"
            f"  backbone {self.backbone}: {self.stages} stages, embedding {self.embedding_size}\n"
            f"  loss {self.loss}, margin {self.margin:g}, learning rate {self.learning_rate:.2g}"
        )
