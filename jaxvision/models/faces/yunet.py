"""YuNet (Wu, Peng and Yu, 2023), a small detector of faces and their five points."""

import itertools
from collections.abc import Iterator
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.models.layers import ConvNorm
from jaxvision.models.weights import Named

STRIDES = (8, 16, 32)
_WIDTH = 64
_STAGES = ((16, 16), (16, 16, 32, 32, 64), (64, 64, 64), (64, 64, 64), (64, 64, 64))
"""The channels through each stage. Max pooling lies between the stages."""
_OUTPUTS = (1, 4, 1, 10)
"""A cell's class score, box, objectness and points."""


class Separable(nnx.Module):
    """A pointwise convolution and then a depthwise one, with no activation between them."""

    def __init__(self, inputs: int, outputs: int, *, relu: bool = True, rngs: nnx.Rngs) -> None:
        self.pointwise = ConvNorm(inputs, outputs, 1, norm=False, relu=False, rngs=rngs)
        self.depthwise = ConvNorm(
            outputs, outputs, groups=outputs, norm=False, relu=relu, rngs=rngs
        )

    def __call__(self, x: Array) -> Array:
        return self.depthwise(self.pointwise(x))


def _pool(x: Array) -> Array:
    """Pools 2 x 2 windows by slices, which XLA fuses with the depthwise convolution before."""
    return reduce(jnp.maximum, (x[:, row::2, column::2] for row, column in np.ndindex(2, 2)))


def _decode(rows: Array, stride: int) -> tuple[Array, Array, Array]:
    """Turns one level's outputs, which count in cells, into boxes, scores and points."""
    batch, height, width, _ = rows.shape
    cells = np.indices((height, width), np.float32)[::-1].reshape(2, -1).T
    rows = rows.reshape(batch, height * width, -1)
    centres, halves = cells + rows[..., 1:3], jnp.exp(rows[..., 3:5]) / 2
    boxes = jnp.concatenate([centres - halves, centres + halves], axis=-1)
    scores = jnp.sqrt(jax.nn.sigmoid(rows[..., 0]) * jax.nn.sigmoid(rows[..., 5]))
    points = rows[..., 6:].reshape(batch, -1, 5, 2) + cells[:, None]
    return stride * boxes, scores, stride * points


class YuNet(nnx.Module):
    """Finds faces of about 10 to 300 pixels in RGB from 0 to 255, with sides that 32 divides."""

    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.stem = ConvNorm(3, _STAGES[0][0], stride=2, norm=False, rngs=rngs)
        self.stages = nnx.List(
            nnx.Sequential(*(Separable(*pair, rngs=rngs) for pair in itertools.pairwise(channels)))
            for channels in _STAGES
        )
        self.laterals = nnx.List(Separable(_WIDTH, _WIDTH, rngs=rngs) for _ in STRIDES)
        self.heads = nnx.List(
            Separable(_WIDTH, sum(_OUTPUTS), relu=False, rngs=rngs) for _ in STRIDES
        )

    def __call__(self, images: Array) -> list[Array]:
        """Gives `[batch, rows, columns, 16]` at each stride, laid out as `_OUTPUTS` says."""
        features = [self.stages[0](self.stem(images[..., ::-1].astype(jnp.float32)))]
        for stage in self.stages[1:]:
            features.append(stage(_pool(features[-1])))
        levels = [self.laterals[-1](features[-1])]
        for lateral, finer in zip(self.laterals[-2::-1], features[-2:1:-1], strict=True):
            levels.insert(0, lateral(finer + levels[0].repeat(2, axis=1).repeat(2, axis=2)))
        return [head(level) for head, level in zip(self.heads, levels, strict=True)]

    def candidates(self, images: Array) -> tuple[Array, ...]:
        """Gives every cell's `xyxy` box, score and points `[5, 2]`, in the images' pixels."""
        levels = map(_decode, self(images), STRIDES)
        return tuple(jnp.concatenate(parts, axis=1) for parts in zip(*levels, strict=True))


def _before_the_heads(model: YuNet) -> list[ConvNorm]:
    blocks: list = [block for stage in model.stages for block in stage.layers]
    blocks += [*model.laterals][::-1]
    return [model.stem, *(x for block in blocks for x in (block.pointwise, block.depthwise))]


def onnx_names(model: YuNet) -> Iterator[Named]:
    """Yields each layer with its name among the tensors that `join_heads` gives."""
    for index, layer in enumerate(_before_the_heads(model)):
        yield Named(layer, f"Conv.{index}")
    for level, head in enumerate(model.heads):
        yield Named(head.pointwise, f"head.{level}.0")
        yield Named(head.depthwise, f"head.{level}.1")


def join_heads(model: YuNet, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Adds each level's four published heads as one, which computes the same in fewer steps."""
    shape = len(_OUTPUTS), len(STRIDES), 2
    numbers = len(_before_the_heads(model)) + np.arange(np.prod(shape)).reshape(shape)
    return tensors | {
        f"head.{level}.{layer}.{kind}": np.concatenate(
            [tensors[f"Conv.{number}.{kind}"] for number in numbers[:, level, layer]]
        )
        for level, layer in np.ndindex(shape[1:])
        for kind in ("weight", "bias")
    }
