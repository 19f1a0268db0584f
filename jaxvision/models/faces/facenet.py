"""Inception-ResNet-v1 (Szegedy et al., 2017) in the form that FaceNet's open weights have.

It never trains from nothing, so each BatchNorm is folded into the layer before it.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.backend import compute_dtype
from jaxvision.models.faces.siamese import ClassCentres, PairHead, Whitening
from jaxvision.models.kernels.convolution import convolve
from jaxvision.models.layers import Frozen
from jaxvision.models.weights import Tensors, gain_and_bias, take

FACENET, IMAGE_SIZE, EMBEDDING_SIZE = "facenet", 160, 512

_SLOWDOWN = 32
"""Trainable weights are stored this many times too large. Adam's steps have a set length, so
these pretrained weights then move that much more slowly than a new head's."""


class Shape(NamedTuple):
    outputs: int
    size: tuple[int, int] = (1, 1)
    stride: int = 1
    padded: bool = True


def _halving(outputs: int) -> Shape:
    return Shape(outputs, (3, 3), stride=2, padded=False)


class Conv(nnx.Module):
    """A convolution and a bias, which are 0 until `assign` gives them values."""

    def __init__(self, inputs: int, shape: Shape, *, trains: bool) -> None:
        self.stride, self.padded = shape.stride, shape.padded
        kind, self.stored_scale = (nnx.Param, _SLOWDOWN) if trains else (Frozen, 1)
        self.kernel = kind(np.zeros((*shape.size, inputs, shape.outputs), np.float32))
        self.bias = kind(np.zeros(shape.outputs, np.float32))

    def assign(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        self.kernel.set_value(jax.device_put(kernel * self.stored_scale))
        self.bias.set_value(jax.device_put(bias * self.stored_scale))

    def __call__(self, x: Array) -> Array:
        y = convolve(x, self.kernel[...], self.stride, padded=self.padded)
        return (y + self.bias[...].astype(x.dtype)) / self.stored_scale


class Chain(nnx.Module):
    """Convolutions, each with a ReLU."""

    def __init__(self, inputs: int, shapes: Sequence[Shape], *, trains: bool = False) -> None:
        widths = [inputs, *(shape.outputs for shape in shapes[:-1])]
        self.convs = nnx.List(
            [Conv(n, shape, trains=trains) for n, shape in zip(widths, shapes, strict=True)]
        )

    def __call__(self, x: Array) -> Array:
        for conv in self.convs:
            x = jax.nn.relu(conv(x))
        return x


def _pool(x: Array) -> Array:
    """3 x 3 max pooling at stride 2, as slices, because jax2onnx converts `max_pool` wrongly."""
    for axis in (1, 2):
        a, b, c = (jax.lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3))
        x = jnp.maximum(jnp.maximum(a, b), c)
    return x


class Reduction(nnx.Module):
    """Halves the grid by several branches and by pooling, side by side."""

    def __init__(self, inputs: int, branches: Sequence[Sequence[Shape]]) -> None:
        self.branches = nnx.List([Chain(inputs, shapes) for shapes in branches])

    def __call__(self, x: Array) -> Array:
        return jnp.concatenate([*(branch(x) for branch in self.branches), _pool(x)], axis=-1)


class Block(nnx.Module):
    """x + scale * mix(the branches of x, side by side). The caller adds the ReLU."""

    def __init__(
        self, width: int, branches: Sequence[Sequence[Shape]], scale: float, *, trains: bool = False
    ) -> None:
        self.scale = scale
        self.branches = nnx.List([Chain(width, shapes, trains=trains) for shapes in branches])
        joined = sum(shapes[-1].outputs for shapes in branches)
        self.mix = Conv(joined, Shape(width), trains=trains)

    def __call__(self, x: Array) -> Array:
        return x + self.scale * self.mix(jnp.concatenate([b(x) for b in self.branches], axis=-1))


def _crossed(width: int, length: int) -> list[list[Shape]]:
    return [[Shape(width)], [Shape(width), Shape(width, (1, length)), Shape(width, (length, 1))]]


_BEFORE_POOL = [_halving(32), Shape(32, (3, 3), padded=False), Shape(64, (3, 3))]

_AFTER_POOL = [Shape(80), Shape(192, (3, 3), padded=False), _halving(256)]

_FINE = [[Shape(32), *[Shape(32, (3, 3))] * depth] for depth in range(3)]

_TO_MIDDLE = [[_halving(384)], [Shape(192), Shape(192, (3, 3)), _halving(256)]]

_TO_COARSE = [
    [Shape(256), _halving(384)],
    [Shape(256), _halving(256)],
    [Shape(256), Shape(256, (3, 3)), _halving(256)],
]


def _through(blocks: Sequence[Block], x: Array) -> Array:
    for block in blocks:
        x = jax.nn.relu(block(x))
    return x


class FaceNet(nnx.Module):
    """RGB faces from 0 to 255, `[batch, 160, 160, 3]`, to unit vectors `[batch, 512]`.

    It stands in for a `Siamese`. Only the blocks on the coarsest grid and the projection train.
    """

    def __init__(self, *, head: ClassCentres | PairHead | None = None) -> None:
        self.before_pool, self.after_pool = Chain(3, _BEFORE_POOL), Chain(64, _AFTER_POOL)
        self.fine = nnx.List([Block(256, _FINE, 0.17) for _ in range(5)])
        self.to_middle = Reduction(256, _TO_MIDDLE)
        self.middle = nnx.List([Block(896, _crossed(128, 7), 0.1) for _ in range(10)])
        self.to_coarse = Reduction(896, _TO_COARSE)
        self.coarse = nnx.List([Block(1792, _crossed(192, 3), 0.2, trains=True) for _ in range(5)])
        self.last = Block(1792, _crossed(192, 3), 1.0, trains=True)
        self.projection = Conv(1792, Shape(EMBEDDING_SIZE), trains=True)
        self.whitening = Whitening(EMBEDDING_SIZE)
        self.head: Any = nnx.data(head)
        self.dtype = compute_dtype()

    def __call__(self, images: Array) -> Array:
        x = ((images.astype(jnp.float32) - 127.5) / 128).astype(self.dtype)
        x = _through(self.fine, self.after_pool(_pool(self.before_pool(x))))
        x = _through(self.middle, self.to_middle(x))
        x = self.last(_through(self.coarse, self.to_coarse(x)))
        pooled = x.astype(jnp.float32).mean(axis=(1, 2), keepdims=True)
        return ops.l2_normalize(self.projection(pooled)[:, 0, 0])


_EPSILON = 1e-3

_STEM = ("1a", "2a", "2b", "3b", "4a", "4b")


def _parts(model: FaceNet) -> Iterator[tuple[str, Block | Reduction]]:
    for number, blocks in enumerate([model.fine, model.middle, model.coarse], start=1):
        yield from ((f"repeat_{number}.{index}", block) for index, block in enumerate(blocks))
    yield from {"mixed_6a": model.to_middle, "mixed_7a": model.to_coarse}.items()
    yield "block8", model.last


def _layers(model: FaceNet) -> Iterator[tuple[Conv, str, str | None]]:
    """Each layer with PyTorch's names for it and for its BatchNorm, if it has one."""
    for conv, name in zip([*model.before_pool.convs, *model.after_pool.convs], _STEM, strict=True):
        yield conv, f"conv2d_{name}.conv", f"conv2d_{name}.bn"
    for part_name, part in _parts(model):
        for number, branch in enumerate(part.branches):
            for index, conv in enumerate(branch.convs):
                name = f"{part_name}.branch{number}" + f".{index}" * (len(branch.convs) > 1)
                yield conv, f"{name}.conv", f"{name}.bn"
        if isinstance(part, Block):
            yield part.mix, f"{part_name}.conv2d", None
    yield model.projection, "last_linear", "last_bn"


def load_facenet_weights(model: FaceNet, tensors: Tensors) -> None:
    """The classifier of the people whom the weights were trained on, `logits`, is left out."""
    for conv, name, norm in _layers(model):
        height, width, inputs, outputs = conv.kernel.get_value().shape
        shape = (outputs, inputs) if conv is model.projection else (outputs, inputs, height, width)
        weight = take(tensors, f"{name}.weight", shape)
        kernel = weight.reshape(outputs, inputs, height, width).transpose(2, 3, 1, 0)
        if norm:
            gain, bias = gain_and_bias(tensors, norm, outputs, _EPSILON)
            conv.assign(kernel * gain, bias)
        else:
            conv.assign(kernel, take(tensors, f"{name}.bias", (outputs,)))
