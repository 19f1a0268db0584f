"""A network as a predictor: pictures of any size in, points in their own pixels out."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from PIL import Image

from jaxvision import ops
from jaxvision.data.images import ImageSource, image_size, read_image
from jaxvision.data.letterbox import BACKGROUND
from jaxvision.data.point_batches import PointLetterbox
from jaxvision.inference import Predictor, Prepared
from jaxvision.landmarks.anatomy import Anatomy
from jaxvision.models.locator import LandmarkNet
from jaxvision.training.devices import on_cpu

SCORE_THRESHOLD = 0.5


class Landmarks(NamedTuple):
    points: np.ndarray
    """`[points, 2]`: x and y in the picture's pixels, which mean little unless `present`."""
    score: float
    """The probability that the picture shows a subject."""
    present: bool


def _locate(settings: None, model: LandmarkNet, images: Array, *, score_threshold: Array) -> tuple:
    rows, (count, height, width, _) = model(images), images.shape
    scores = jax.nn.sigmoid(rows[:, 0])
    points = rows[:, 1:].reshape(count, -1, 2) * np.array([width, height], np.float32)
    return points, scores, scores > score_threshold


def _warp(image: ImageSource, to_picture: np.ndarray, side: int) -> np.ndarray:
    """The square whose (x, y, 1) shows the picture at `to_picture` of it."""
    size = np.array(image_size(image))
    # Sampling does not smooth, so a large picture is first reduced to the square's resolution.
    reduced = np.ceil(size / max(np.hypot(*to_picture[:, 0]), 1)).astype(int)
    picture = Image.fromarray(read_image(image, size=tuple(reduced.tolist())))
    matrix = (to_picture * (reduced / size)[::-1, None]).ravel().tolist()
    method, smoothing = Image.Transform.AFFINE, Image.Resampling.BICUBIC
    return np.array(
        picture.transform((side, side), method, matrix, smoothing, fillcolor=(BACKGROUND,) * 3)
    )


class Landmarker(Predictor[Landmarks]):
    """Finds the points of the one subject in a picture. A call takes `score_threshold`."""

    def __init__(self, model: LandmarkNet, anatomy: Anatomy, canvas: tuple[int, int]) -> None:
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
        """A square picture, turned, scaled and moved so that the points lie at their usual places.

        A picture with no subject is only scaled.
        """
        found = self(image)
        if not found.present:
            return read_image(image, size=(side, side))
        template = side * np.array(self.anatomy.template, np.float32)
        return _warp(image, np.asarray(ops.similarity_transform(template, found.points)), side)
