"""A network as a predictor: images of any size in, points in their own pixels out."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array
from PIL import Image

from jaxvision import ops, training
from jaxvision.backend import on_cpu
from jaxvision.data.io.images import ImageSource, image_size, read_image
from jaxvision.data.keypoints.batches import PointLetterbox
from jaxvision.data.letterbox import BACKGROUND
from jaxvision.inference import Predictor, Prepared
from jaxvision.landmarks.schema import KeypointSchema
from jaxvision.models.locator import LandmarkNet

SCORE_THRESHOLD = 0.5


class Landmarks(NamedTuple):
    points: np.ndarray
    """`[points, 2]`: x and y in the image's pixels, which mean little unless `present`."""
    score: float
    """The probability that the image shows a subject."""
    present: bool


def _locate(settings: None, model: LandmarkNet, images: Array, *, score_threshold: Array) -> tuple:
    rows, (count, height, width, _) = model(images), images.shape
    scores = jax.nn.sigmoid(rows[:, 0])
    points = rows[:, 1:].reshape(count, -1, 2) * np.array([width, height], np.float32)
    return points, scores, scores > score_threshold


def _warp(image: ImageSource, to_image: np.ndarray, side: int) -> np.ndarray:
    """Samples a square, whose pixel (x, y, 1) shows the image at `to_image` times that."""
    size = np.array(image_size(image))
    # Sampling does not smooth, so a large image is first reduced to the square's resolution.
    reduced = np.ceil(size / max(np.hypot(*to_image[:, 0]), 1)).astype(int)
    reduced_image = Image.fromarray(read_image(image, size=tuple(reduced.tolist())))
    matrix = (to_image * (reduced / size)[::-1, None]).ravel().tolist()
    method, smoothing = Image.Transform.AFFINE, Image.Resampling.BICUBIC
    return np.array(
        reduced_image.transform(
            (side, side), method, matrix, smoothing, fillcolor=(BACKGROUND,) * 3
        )
    )


class Landmarker(Predictor[Landmarks]):
    """Finds the points of the one subject in an image. A call takes `score_threshold`."""

    TASK = "landmarks"

    def __init__(
        self, model: LandmarkNet, anatomy: KeypointSchema, canvas: tuple[int, int]
    ) -> None:
        super().__init__(model, _locate, batch_size=16 if on_cpu() else 128)
        self.anatomy, self.names, self.canvas = anatomy, list(anatomy.names), canvas

    def prepare(self, image: ImageSource) -> Prepared:
        letterbox = PointLetterbox(image_size(image), self.canvas)
        return Prepared(letterbox.paint(image), letterbox)

    def finish(self, outputs: tuple, context: PointLetterbox) -> Landmarks:
        points, score, present = outputs
        return Landmarks(context.points_to_original(points), float(score), bool(present))

    def options(self, *, score_threshold: float | None = None) -> dict[str, np.float32]:
        threshold = SCORE_THRESHOLD if score_threshold is None else score_threshold
        return {"score_threshold": np.float32(threshold)}

    def align(self, image: ImageSource, side: int) -> np.ndarray:
        """Gives a square image, turned, scaled and moved to bring the points to their mean places.

        An image with no subject is only scaled.
        """
        found = self(image)
        if not found.present:
            return read_image(image, size=(side, side))
        template = side * np.array(self.anatomy.template, np.float32)
        return _warp(image, np.asarray(ops.similarity_transform(template, found.points)), side)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LandmarksSpec(training.BackboneSpec):
    TASK = "landmarks"

    anatomy: KeypointSchema
    image_size: tuple[int, int]
    """Height and width of the canvas."""

    def build(self, backbone: Any, rngs: nnx.Rngs) -> LandmarkNet:
        return LandmarkNet(backbone, len(self.anatomy.names), rngs=rngs)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> Landmarker:
        return Landmarker(model, self.anatomy, self.image_size)

    def class_axes(self) -> dict[str, training.ClassAxis]:
        return dict.fromkeys(("heat", "projection"), training.ClassAxis(1, self.anatomy.names))
