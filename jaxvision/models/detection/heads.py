"""The heads that score regions and refine their boxes: the box head, and the RPN."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.models.layers import ConvNorm, constant, random_kernel, zero_bias

_PROPOSAL_IOU = 0.7

_MIN_PROPOSAL_SIDE = 1e-3


class HeadOutputs(NamedTuple):
    """The class logits and box deltas of each region."""

    logits: Array
    """`[..., regions, 1 + classes]`, with background first."""
    deltas: Array
    """`[..., regions, classes, 4]`: how its box should move, if it shows that class."""


class Dense(nnx.Module):
    def __init__(self, shape: tuple[int, ...], gain: float, rngs: nnx.Rngs) -> None:
        self.kernel = random_kernel(rngs, shape, gain)
        self.bias = zero_bias(shape[-1])

    def __call__(self, x: Array) -> Array:
        return x @ self.kernel[...].astype(x.dtype) + self.bias[...].astype(x.dtype)


class BoxHead(nnx.Module):
    """Maps pooled regions `[..., size, size, channels]` to logits and deltas by two dense layers.

    `unnamed` logits after the classes' share in the softmax and are never reported. They stand
    for the gaps in COCO's numbering, which torchvision's weights keep.
    """

    CODER_WEIGHTS = (10.0, 5.0)

    def __init__(
        self, inputs: int, width: int, num_classes: int, *, unnamed: int = 0, rngs: nnx.Rngs
    ) -> None:
        self.first = Dense((inputs, width), math.sqrt(2), rngs)
        self.second = Dense((width, width), math.sqrt(2), rngs)
        self.classifier = Dense((width, 1 + num_classes + unnamed), 0.1, rngs)
        self.regressor = Dense((width, 4 * num_classes), 0.01, rngs)

    def __call__(self, pooled: Array) -> HeadOutputs:
        x = nnx.relu(self.first(pooled.reshape(*pooled.shape[:-3], -1)))
        x = nnx.relu(self.second(x)).astype(jnp.float32)
        return HeadOutputs(self.classifier(x), self.regressor(x).reshape(*x.shape[:-1], -1, 4))


def _lay_anchors(sizes: Array, image_size: tuple[int, ...], cells: tuple[int, ...]) -> Array:
    """Boxes around each cell's corner, at a stride that is rounded down as in torchvision."""
    y, x = (jnp.arange(n) * (side // n) for side, n in zip(image_size, cells, strict=True))
    centres, half = jnp.stack(jnp.meshgrid(x, y), axis=-1)[:, :, None], sizes / 2
    return jnp.concatenate([centres - half, centres + half], axis=-1).reshape(-1, 4)


class Level(NamedTuple):
    """The anchors `[anchors, 4]` of one FPN level, and the RPN's outputs for them."""

    anchors: Array
    objectness: Array
    deltas: Array


class ProposalNetwork(nnx.Module):
    """The region proposal network (RPN) of Ren et al. (2015).

    `anchors` is `[levels, anchors, 2]`: widths and heights in pixels.
    """

    CODER_WEIGHTS = (1.0, 1.0)

    def __init__(self, width: int, anchors: tuple, *, rngs: nnx.Rngs) -> None:
        self.anchors, per_cell = constant(anchors), len(anchors[0])
        self.hidden = ConvNorm(width, width, norm=False, rngs=rngs)
        self.classifier = Dense((width, per_cell), 0.05, rngs)
        self.regressor = Dense((width, 4 * per_cell), 0.01, rngs)

    def __call__(self, maps: list[Array], image_size: tuple[int, ...]) -> list[Level]:
        def read(x: Array, sizes: Array) -> Level:
            anchors = _lay_anchors(sizes, image_size, x.shape[1:3])
            x = self.hidden(x).astype(jnp.float32)
            deltas = self.regressor(x).reshape(len(x), -1, 4)
            return Level(anchors, self.classifier(x).reshape(len(x), -1), deltas)

        return [read(x, sizes) for x, sizes in zip(maps, self.anchors[...], strict=True)]


def clip_to_images(boxes: Array, sizes: Array, min_side: float) -> tuple[Array, Array]:
    """Clips each image's boxes to its (height, width), and marks those of `min_side` or more."""
    boxes = jax.vmap(ops.clip_boxes)(boxes, sizes)
    return boxes, (ops.box_sizes(boxes) >= min_side).all(axis=-1)


def _best_of_level(level: Level, count: int) -> tuple[Array, Array]:
    scores, best = jax.lax.top_k(level.objectness, min(count, len(level.anchors)))
    deltas = jnp.take_along_axis(level.deltas, best[..., None], axis=1)
    return ops.decode_deltas(deltas, level.anchors[best]), scores


def select_proposals(levels: list[Level], sizes: Array, *, per_level: int, count: int) -> Array:
    """Gives `count` proposals: what NMS leaves of each level's best, padded with flat boxes."""
    best = [_best_of_level(level, per_level) for level in jax.lax.stop_gradient(levels)]
    origin = np.repeat(np.arange(len(best)), [scores.shape[1] for _, scores in best])
    boxes, scores = (jnp.concatenate(column, axis=1) for column in zip(*best, strict=True))
    boxes, usable = clip_to_images(boxes, sizes, _MIN_PROPOSAL_SIDE)
    labels = jnp.where(usable, origin, -1)
    kept = ops.nms(boxes, scores, labels, max_output=count, iou_threshold=_PROPOSAL_IOU)[..., None]
    return jnp.where(kept >= 0, jnp.take_along_axis(boxes, kept, axis=1), 0)
