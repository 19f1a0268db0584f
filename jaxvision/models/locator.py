"""Networks that give one row for an image: the box of its object, or its landmarks.

Pooling the features would throw away where things are. So every cell of a feature map votes, and
the surest cells weigh most. A vote is relative to its cell, and may leave the image.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.models.backbones import features_of
from jaxvision.models.detection.fpn import Neck
from jaxvision.models.layers import random_kernel

HEAD_COST = 1700
"""Multiply-adds after the backbone, for a pixel of the input."""
_AGREEMENT = 0.3
"""The IoU from which two votes are for one object."""
_REACH = 0.25
"""The share of the image by which an output of 1 moves a vote."""


def _corners(rows: Array) -> Array:
    return ops.convert_boxes(rows[..., np.array([1, 2, 4, 3])], "cxcywh", "xyxy")


class _Cells(nnx.Module):
    """Images to float32 features `[batch, cells, width]`, and the cells' centres `[cells, 2]`."""

    def __init__(self, backbone: Any, stride: int, depth: int, rngs: nnx.Rngs) -> None:
        self.backbone = backbone
        self.neck = Neck(backbone.channels, (stride,), width=128, depth=depth, rngs=rngs)
        self.width = self.neck.channels[0]

    def __call__(self, images: Array) -> tuple[Array, np.ndarray]:
        (features,) = self.neck(features_of(self.backbone, images))
        count, rows, columns, width = features.shape
        y, x = np.indices((rows, columns), np.float32).reshape(2, -1) + 0.5
        centres = np.stack([x / columns, y / rows], axis=-1)
        return features.astype(jnp.float32).reshape(count, -1, width), centres


class Localizer(nnx.Module):
    """Maps images to `[objectness, bx, by, bh, bw, classes...]`.

    The objectness and the classes are logits. The box's midpoint and size are shares of the
    image, whose sides must be multiples of 32.
    """

    def __init__(self, backbone: Any, num_classes: int, *, rngs: nnx.Rngs) -> None:
        self.num_classes, self.cells = num_classes, _Cells(backbone, 16, 2, rngs)
        self.projection = random_kernel(rngs, (self.cells.width, 5 + num_classes), gain=0.05)

    def votes(self, images: Array) -> tuple[Array, np.ndarray]:
        """Each cell's own row, `[batch, cells, row]`, and the cells' centres."""
        features, centres = self.cells(images)
        objectness, offset, size, classes = jnp.split(
            features @ self.projection[...], [1, 3, 5], axis=-1
        )
        parts = objectness, centres + _REACH * offset, jax.nn.sigmoid(size), classes
        return jnp.concatenate(parts, axis=-1), centres

    @staticmethod
    def tally(votes: Array) -> Array:
        """Averages the cells' rows, weighted by a softmax of their objectness."""
        return (jax.nn.softmax(2 * votes[..., :1], axis=1) * votes).sum(axis=1)

    def __call__(self, images: Array) -> Array:
        """Tallies the cells that agree with the best one, so no box falls between two objects."""
        votes, _ = self.votes(images)
        boxes = _corners(votes)
        surest = boxes[jnp.arange(len(votes)), votes[..., 0].argmax(axis=1)]
        agree = ops.aligned_iou(boxes, surest[:, None]) >= _AGREEMENT
        return self.tally(votes.at[..., 0].add(jnp.where(agree, 0, -1e4)))

    def candidates(self, images: Array) -> tuple[Array, Array, Array]:
        """The one box in pixels, its score and its label, as a `Detector` takes them."""
        rows, (_, height, width, _) = self(images)[:, None], images.shape
        boxes = _corners(rows) * np.array([width, height] * 2, np.float32)
        scores = jax.nn.sigmoid(rows[..., 0]) * jax.nn.softmax(rows[..., 5:]).max(axis=-1)
        return boxes, scores, rows[..., 5:].argmax(axis=-1)


class LandmarkNet(nnx.Module):
    """Images to `[p, x1, y1, ..., xN, yN]`, with p as a logit.

    The points are shares of the image, whose sides must be multiples of 32. Each has a heat map
    that weighs the cells' votes for it, and for p.
    """

    def __init__(self, backbone: Any, num_points: int, *, rngs: nnx.Rngs) -> None:
        self.cells = _Cells(backbone, 8, 1, rngs)
        self.heat = random_kernel(rngs, (self.cells.width, num_points), gain=0.1)
        self.projection = random_kernel(rngs, (self.cells.width, num_points, 3), gain=0.05)

    def __call__(self, images: Array) -> Array:
        features, centres = self.cells(images)
        weights = jax.nn.softmax(features @ self.heat[...], axis=1)
        votes = jnp.einsum("bcp,bcw,wpv->bpv", weights, features, self.projection[...])
        points = (weights[..., None] * centres[:, None]).sum(axis=1) + _REACH * votes[..., 1:]
        return jnp.column_stack([votes[..., 0].mean(axis=1), points.reshape(len(images), -1)])
