"""YOLO: a backbone, a neck, and an anchor head at one or several scales."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.models.backbones import Stages
from jaxvision.models.detection.fpn import Neck
from jaxvision.models.layers import constant, random_kernel

_PRIOR_BIAS = -4.5
"""The initial logit of the objectness. Nearly every anchor is background."""


class AnchorHead(nnx.Module):
    """Maps features `[batch, rows, columns, width]` to raw rows `[batch, anchors, 5 + classes]`."""

    def __init__(self, width: int, anchors: int, num_classes: int, rngs: nnx.Rngs) -> None:
        row = np.zeros(5 + num_classes, np.float32)
        row[0] = _PRIOR_BIAS
        self.row_size = len(row)
        self.projection = random_kernel(rngs, (width, anchors * len(row)), gain=0.05)
        self.bias = nnx.Param(jnp.asarray(np.tile(row, anchors)))

    def __call__(self, features: Array) -> Array:
        raw = features.astype(jnp.float32) @ self.projection[...] + self.bias[...]
        return raw.reshape(len(raw), -1, self.row_size)


class Yolo(nnx.Module):
    """Maps images to a row `[objectness, bx, by, bh, bw, classes...]` for each anchor of each cell.

    The objectness and the classes are logits.
    `anchors` is `[scales, anchors, 2]`: widths and heights in pixels for each of `strides`. A
    box's midpoint can lie in a square `reach` cells wide: 1 keeps it inside its own cell, as
    the textbook does. The images' sides must be multiples of 32.
    """

    def __init__(
        self,
        backbone: Any,
        num_classes: int,
        anchors: np.ndarray | list | tuple,
        strides: tuple[int, ...],
        *,
        reach: float = 4.0,
        width: int = 128,
        depth: int = 3,
        rngs: nnx.Rngs,
    ) -> None:
        self.anchors, self.reach = constant(anchors), constant(reach)
        self.num_classes, self.strides = num_classes, tuple(strides)
        self.backbone = backbone
        self.neck = Neck(backbone.channels, self.strides, width=width, depth=depth, rngs=rngs)
        per_cell = len(anchors[0])
        self.heads = nnx.List(
            [AnchorHead(n, per_cell, num_classes, rngs) for n in self.neck.channels]
        )

    def grid(self, images: Array) -> ops.AnchorGrid:
        """Gives the cells and anchors that the rows for these images belong to."""
        _, height, width, _ = images.shape
        cells = tuple((height // stride, width // stride) for stride in self.strides)
        return ops.AnchorGrid(self.anchors[...], (height, width), cells)

    def trunk(self) -> Stages:
        """Gives the backbone, with only the stages' features that the neck reads."""
        return Stages(self.backbone, first=self.neck.finest - 1)

    def __call__(self, images: Array) -> Array:
        return self.head(images, self.trunk()(images))

    def head(self, images: Array, features: list) -> Array:
        """Finishes what `trunk` began. Only the shape of the images matters."""
        features = self.neck(features)
        raw = jnp.concatenate([head(x) for head, x in zip(self.heads, features, strict=True)], 1)
        slots = self.grid(images).slots()
        midpoint = 0.5 + self.reach[...] * (jax.nn.sigmoid(raw[..., 1:3]) - 0.5)
        # tanh bounds the size at e^3 times its anchor's, so that it cannot overflow.
        size = (slots.anchor / slots.cell_size)[:, ::-1] * jnp.exp(3 * jnp.tanh(raw[..., 3:5] / 6))
        return jnp.concatenate([raw[..., :1], midpoint, size, raw[..., 5:]], axis=-1)

    def decode(self, images: Array, rows: Array) -> tuple[Array, Array, Array]:
        """The boxes in pixels, scores and labels of the `rows` that `images` gave."""
        objectness, classes = jax.nn.sigmoid(rows[..., :1]), jax.nn.softmax(rows[..., 5:])
        return ops.decode_slots(
            self.grid(images), jnp.concatenate([objectness, rows[..., 1:5], classes], -1)
        )

    def candidates(self, images: Array) -> tuple[Array, Array, Array]:
        """Boxes, scores and labels before non-maximum suppression."""
        return self.decode(images, self(images))
