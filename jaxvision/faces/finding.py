"""Finding the faces in a photograph with YuNet, and aligning each by its five points."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.data.io.images import ImageSource, image_size, read_image
from jaxvision.data.letterbox import Letterbox
from jaxvision.detection.predictor import Detections
from jaxvision.detection.yunet import FaceDetector, canvas_for
from jaxvision.inference import Prepared

_EYES, _NOSE = [(38.2946, 51.6963), (73.5318, 51.5014)], (56.0252, 71.7366)
TEMPLATE = np.array([*_EYES, _NOSE, (41.5493, 92.3655), (70.7299, 92.2041)], np.float32) / 112
"""Where the five points belong, as shares of the square's side. It is ArcFace's layout."""
ALIGNMENT_VERSION = 2
"""Part of a gallery's fingerprint. Raise it with any change here that moves the embeddings."""
FILL = 0
"""For what lies outside the image. Grey or repeated edges bring strangers' tight crops nearer."""

_GLANCE = 128
"""The side of the canvas of the first, quick search."""
_CLEAR_AT_A_GLANCE = 28
"""With a face of this many pixels there, none that the glance misses could rival it."""
_SECOND_LOOK, _SECOND_LOOK_SPAN = 128, 78.4
"""The side of the canvas of the second look at each face, and of the aligned square in it."""
_MOST_LOOKS, _SETTLED, _OVERSHOOT = 4, math.radians(3), 1.5
"""YuNet sees only a third of a face's tilt, so a look that turns the points is followed by more."""
_SHARPEST_SAMPLING = 1.25
"""How many pixels the warp may step over. An image with more is first reduced."""
_SMALLEST_SIDE = 112
_READ_WHOLE = 1 << 20
"""An image of up to this many pixels is decoded once, in full."""
_CONFIRMING_SCORE = 0.5
"""What the second look must give, or else it was no face."""
_CENTRALITY = 0.6
"""How far from the centre, in half long sides, a face keeps 61% of its prominence."""
_CLEAR_LEAD = 2


class Aligned(NamedTuple):
    """A face as the network takes it, and where it lies in its image."""

    pixels: np.ndarray
    box: np.ndarray
    points: np.ndarray | None = None
    score: float = 1.0
    dominant: bool = True


class _Photograph:
    """An image that is decoded no finer than is asked for, which is far faster for a large JPEG."""

    def __init__(self, source: ImageSource) -> None:
        self._source, self.size = source, np.array(image_size(source))
        self._pixels: np.ndarray | None = None

    def at_least(self, scale: float) -> np.ndarray:
        step = 1 if self.size.prod() <= _READ_WHOLE else 2 ** int(np.clip(-math.log2(scale), 0, 3))
        height, width = np.maximum(self.size // step, 1).tolist()
        if self._pixels is None or len(self._pixels) < height:
            self._pixels = read_image(self._source, size=(height, width))
        return self._pixels

    def patch(self, centre: np.ndarray, scale: float, side: int) -> tuple[np.ndarray, Any, Any]:
        """Cuts a square about `centre`. A point p of the image lies at `p * gain - shift` in it."""
        pixels = self.at_least(scale)
        decoded = (pixels.shape[:2] / self.size)[::-1]
        span = max(side, round(side * decoded.max() / scale))
        corner = np.rint(centre * decoded - span / 2).astype(int)
        start, stop = np.clip([corner, corner + span], 0, pixels.shape[1::-1])
        (x1, y1), (x2, y2), (left, top) = start, stop, start - corner
        square = np.full((span, span, 3), FILL, np.uint8)
        square[top : top + y2 - y1, left : left + x2 - x1] = pixels[y1:y2, x1:x2]
        return read_image(square, size=(side, side)), decoded * side / span, corner * side / span


def _warp(patch: Array, template: np.ndarray, points: Array, side: int) -> tuple[Array, Array]:
    matrix = ops.similarity_transform(template, points)
    return ops.warp_affine(patch, matrix[None], size=(side, side), fill=FILL), matrix


def _align(graph: Any, weights: Any, patch: Array, points: Array, side: int) -> tuple[Array, ...]:
    """Looks at the face again, upright and at a fixed size, and warps it by the better points.

    These are the mean of all the cells that see it, and no longer depend on how it was found.
    """
    template = _SECOND_LOOK / 2 + (TEMPLATE - 0.5) * _SECOND_LOOK_SPAN
    upright, matrix = _warp(patch, template, points, _SECOND_LOOK)
    _, scores, seen = (x[0] for x in nnx.merge(graph, weights).candidates(upright))
    scores = jnp.where(abs(seen - template).max(axis=(1, 2)) < _SECOND_LOOK_SPAN / 4, scores, 0)
    votes = scores[:, None, None] ** 4
    # The slight vote for the template keeps the first points where the second look sees nothing.
    x, y = (((votes * seen).sum(axis=0) + 1e-3 * template) / (votes.sum() + 1e-3)).T[..., None]
    points = x * matrix[:, 0] + y * matrix[:, 1] + matrix[:, 2]
    face = _warp(patch, TEMPLATE * side, points, side)[0][0]
    return jnp.rint(face).astype(jnp.uint8), points, scores.max()


@lru_cache(maxsize=4)
def _compiled_align(graph: Any) -> Callable:
    """Binds the graph, which as a static argument would take 0.4 ms to hash in every call."""
    return jax.jit(partial(_align, graph), static_argnames="side")


def _turned_further(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """Turns points on in the way that a look has turned them, or gives None if they are settled."""
    old, new = ((points - points.mean(axis=0)) @ [1, 1j] for points in (before, after))
    if abs(turn := np.angle(old.conj() @ new)) < _SETTLED:
        return None
    further = new * np.exp(1j * _OVERSHOOT * turn)
    return (after.mean(axis=0) + np.stack([further.real, further.imag], 1)).astype(np.float32)


def _prominence(boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Weighs each face's size by how near it is to the centre of the image."""
    offsets = (boxes[:, :2] + boxes[:, 2:] - size[::-1]) / size.max()
    centrality = np.exp(-np.square(offsets).sum(axis=1) / (2 * _CENTRALITY**2))
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)) * centrality


class FaceFinder:
    """Finds and aligns faces, as squares of a given side."""

    def __init__(self, detector: FaceDetector) -> None:
        self.detector, self._align = detector, _compiled_align(nnx.graphdef(detector.model))

    def _search(self, photograph: _Photograph, canvas: tuple[int, int]) -> Detections:
        letterbox = Letterbox(tuple(photograph.size.tolist()), canvas)
        pixels = photograph.at_least(letterbox.scaled[0] / letterbox.original[0])
        return next(self.detector.stream_prepared([Prepared(letterbox.paint(pixels), letterbox)]))

    def _settle(self, patch: np.ndarray, start: Any, side: int) -> list[np.ndarray]:
        """Repeats `_align` until the face is upright, and gives the last look that saw it."""
        looks: list[list[np.ndarray]] = []
        while start is not None and len(looks) < _MOST_LOOKS:
            outputs = self._align(self.detector.weights, patch, start, side=side)
            _, points, score = look = list(map(np.asarray, outputs))
            if score < _CONFIRMING_SCORE:
                return looks[-1] if looks else look
            looks.append(look)
            start = _turned_further(start, points)
        return looks[-1]

    def _aligned(self, photograph: _Photograph, found: Detections, side: int) -> Aligned:
        points, sampled = np.asarray(found.points)[0], max(side, _SMALLEST_SIDE)
        spread = points.std(axis=0) @ points.std(axis=0) / TEMPLATE.var(axis=0).sum()
        scale = min(1, _SHARPEST_SAMPLING * sampled / max(math.sqrt(spread), 1))
        patch, gain, shift = photograph.patch(points.mean(axis=0), scale, 2 * sampled + 32)
        pixels, points, score = self._settle(patch, np.float32(points * gain - shift), sampled)
        points = np.asarray((points + shift) / gain, np.float32)
        return Aligned(read_image(pixels, size=(side, side)), found.boxes[0], points, float(score))

    def _confirmed(
        self, photograph: _Photograph, found: Detections, side: int
    ) -> Iterator[Aligned]:
        """Yields the faces that a second look confirms, by falling prominence."""
        weights = _prominence(found.boxes, photograph.size)
        order, is_first = np.argsort(-weights, kind="stable").tolist(), True
        for index, rival in zip_longest(order, weights[order[1:]], fillvalue=0):
            face = self._aligned(photograph, found[[index]], side)
            if face.score >= _CONFIRMING_SCORE:
                yield face._replace(
                    dominant=is_first and bool(weights[index] > _CLEAR_LEAD * rival)
                )
                is_first = False

    def _thorough(self, photograph: _Photograph, side: int) -> Iterator[Aligned]:
        found = self._search(photograph, canvas_for(photograph.size))
        return self._confirmed(photograph, found, side)

    def every_face(self, image: ImageSource, side: int) -> list[Aligned]:
        """Gives all faces, the most prominent first."""
        return list(self._thorough(_Photograph(image), side))

    def main_face(self, image: ImageSource, side: int) -> Aligned | None:
        """Gives the most prominent face. Most portraits need only a glance at a small copy."""
        photograph = _Photograph(image)
        found = self._search(photograph, (_GLANCE, _GLANCE))
        face = next(self._confirmed(photograph, found, side), None)
        least = _CLEAR_AT_A_GLANCE * photograph.size.max() / _GLANCE
        if face and face.dominant and _prominence(face.box[None], photograph.size)[0] >= least:
            return face
        return next(self._thorough(photograph, side), face)

    def __call__(self, image: ImageSource, side: int) -> np.ndarray:
        """Gives the main face of a training image. One that shows none is only scaled."""
        face = self.main_face(image, side)
        return face.pixels if face else read_image(image, size=(side, side))
