"""Inception-ResNet-v1 (Szegedy et al., 2017) in the form that FaceNet's open weights have.

It never trains from nothing, so each BatchNorm is folded into the layer before it.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.backend import compute_dtype
from jaxvision.models.faces.siamese import ClassCentres, PairHead, Whitening
from jaxvision.models.kernels.pooling import max_pool_3x3
from jaxvision.models.layers import ConvNorm, blank
from jaxvision.models.weights import Named

FACENET, IMAGE_SIZE, EMBEDDING_SIZE = "facenet", 160, 512

_EPSILON = 1e-3
_STEM = ("1a", "2a", "2b", "3b", "4a", "4b")


class Shape(NamedTuple):
    outputs: int
    size: tuple[int, int] = (1, 1)
    stride: int = 1
    padded: bool = True


def _halving(outputs: int) -> Shape:
    return Shape(outputs, (3, 3), stride=2, padded=False)


def _conv(inputs: int, shape: Shape, *, relu: bool = True) -> ConvNorm:
    options: dict = {"stride": shape.stride, "padded": shape.padded, "epsilon": _EPSILON}
    with blank(True):
        return ConvNorm(
            inputs, shape.outputs, shape.size, norm=False, relu=relu, **options, rngs=nnx.Rngs()
        )


class Chain(nnx.Module):
    """Convolutions, each with a ReLU."""

    def __init__(self, inputs: int, shapes: Sequence[Shape]) -> None:
        widths = [inputs, *(shape.outputs for shape in shapes[:-1])]
        self.convs = nnx.List(list(map(_conv, widths, shapes)))

    def __call__(self, x: Array) -> Array:
        for conv in self.convs:
            x = conv(x)
        return x


def _pool(x: Array) -> Array:
    return max_pool_3x3(x, padded=False)


class Reduction(nnx.Module):
    """Halves the grid by several branches and by pooling, side by side."""

    def __init__(self, inputs: int, branches: Sequence[Sequence[Shape]]) -> None:
        self.branches = nnx.List([Chain(inputs, shapes) for shapes in branches])

    def __call__(self, x: Array) -> Array:
        return jnp.concatenate([*(branch(x) for branch in self.branches), _pool(x)], axis=-1)


class Block(nnx.Module):
    """x + scale * mix(the branches of x, side by side). The caller adds the ReLU."""

    def __init__(self, width: int, branches: Sequence[Sequence[Shape]], scale: float) -> None:
        self.scale = scale
        self.branches = nnx.List([Chain(width, shapes) for shapes in branches])
        joined = sum(shapes[-1].outputs for shapes in branches)
        self.mix = _conv(joined, Shape(width), relu=False)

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
    """Maps RGB faces from 0 to 255, `[batch, 160, 160, 3]`, to unit vectors `[batch, 512]`.

    It stands in for a `Siamese`. Its weights are 0 until they are loaded.
    """

    EARLY_LAYERS = ("before_pool", "after_pool", "fine", "to_middle", "middle", "to_coarse")
    LATE_LAYERS = ("coarse", "last", "projection")

    def __init__(self, *, head: ClassCentres | PairHead | None = None) -> None:
        self.before_pool, self.after_pool = Chain(3, _BEFORE_POOL), Chain(64, _AFTER_POOL)
        self.fine = nnx.List([Block(256, _FINE, 0.17) for _ in range(5)])
        self.to_middle = Reduction(256, _TO_MIDDLE)
        self.middle = nnx.List([Block(896, _crossed(128, 7), 0.1) for _ in range(10)])
        self.to_coarse = Reduction(896, _TO_COARSE)
        self.coarse = nnx.List([Block(1792, _crossed(192, 3), 0.2) for _ in range(5)])
        self.last = Block(1792, _crossed(192, 3), 1.0)
        self.projection = _conv(1792, Shape(EMBEDDING_SIZE), relu=False)
        self.whitening = Whitening(EMBEDDING_SIZE)
        self.head: Any = nnx.data(head)

    def __call__(self, images: Array) -> Array:
        x = ((images.astype(jnp.float32) - 127.5) / 128).astype(compute_dtype())
        x = _through(self.fine, self.after_pool(_pool(self.before_pool(x))))
        x = _through(self.middle, self.to_middle(x))
        x = self.last(_through(self.coarse, self.to_coarse(x)))
        pooled = x.astype(jnp.float32).mean(axis=(1, 2), keepdims=True)
        return ops.l2_normalize(self.projection(pooled)[:, 0, 0])


def _parts(model: FaceNet) -> Iterator[tuple[str, Block | Reduction]]:
    for number, blocks in enumerate([model.fine, model.middle, model.coarse], start=1):
        yield from ((f"repeat_{number}.{index}", block) for index, block in enumerate(blocks))
    yield from {"mixed_6a": model.to_middle, "mixed_7a": model.to_coarse}.items()
    yield "block8", model.last


def torch_names(model: FaceNet) -> Iterator[Named]:
    """Yields each layer with its names in facenet-pytorch, whose `logits` layer is left out."""
    for conv, name in zip([*model.before_pool.convs, *model.after_pool.convs], _STEM, strict=True):
        yield Named(conv, f"conv2d_{name}.conv", f"conv2d_{name}.bn")
    for part_name, part in _parts(model):
        for number, branch in enumerate(part.branches):
            for index, conv in enumerate(branch.convs):
                name = f"{part_name}.branch{number}" + f".{index}" * (len(branch.convs) > 1)
                yield Named(conv, f"{name}.conv", f"{name}.bn")
        if isinstance(part, Block):
            yield Named(part.mix, f"{part_name}.conv2d")
    yield Named(model.projection, "last_linear", "last_bn")
