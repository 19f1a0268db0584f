"""The stages of the ResNets (He et al., 2016), laid out as timm's are."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision.models.kernels.pooling import max_pool_3x3
from jaxvision.models.layers import ConvNorm, Residual
from jaxvision.models.weights import Named


class Stem(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv = ConvNorm(3, 64, 7, stride=2, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return max_pool_3x3(self.conv(x), padded=True)


def _block(inputs: int, width: int, stride: int, bottleneck: bool, rngs: nnx.Rngs) -> Residual:
    outputs = 4 * width if bottleneck else width
    if bottleneck:
        layers = [
            ConvNorm(inputs, width, 1, rngs=rngs),
            ConvNorm(width, width, stride=stride, rngs=rngs),
            ConvNorm(width, outputs, 1, relu=False, rngs=rngs),
        ]
    else:
        layers = [
            ConvNorm(inputs, width, stride=stride, rngs=rngs),
            ConvNorm(width, outputs, relu=False, rngs=rngs),
        ]
    if inputs == outputs:
        return Residual(layers)
    return Residual(layers, ConvNorm(inputs, outputs, 1, stride=stride, relu=False, rngs=rngs))


def stage(index: int, rngs: nnx.Rngs, *, blocks: tuple[int, ...], bottleneck: bool) -> nnx.Module:
    """Builds stage 0 to 3, which ends at stride 4 to 32. The first includes the stem."""
    width = 64 << index
    outputs = 4 * width if bottleneck else width
    inputs, stride = (outputs // 2, 2) if index else (64, 1)
    layers = [_block(inputs, width, stride, bottleneck, rngs)]
    layers += [_block(outputs, width, 1, bottleneck, rngs) for _ in range(blocks[index] - 1)]
    return nnx.Sequential(*([] if index else [Stem(rngs)]), *layers)


def covered(x: Array, sizes: Array) -> Array:
    """Marks the cells `[batch, H, W, 1]` within the top left (height, width) of each map."""
    rows, columns = (jnp.arange(x.shape[i + 1]) < sizes[:, i, None] for i in range(2))
    return rows[:, :, None, None] & columns[:, None, :, None]


def without_padding(stages: Any, x: Array, sizes: Array) -> tuple[Array, Array]:
    """Runs the stages on images that cover only the top left `sizes` of their canvas.

    Zeroing the rest before each layer that looks sideways makes it that layer's own border, so
    the features equal those of the image alone. Returns the last ones, with their sizes.
    """
    stem, *blocks = (layer for stage in stages for layer in stage.layers)
    x, sizes = stem.conv(jnp.where(covered(x, sizes), x, 0)), (sizes + 1) // 2
    x, sizes = max_pool_3x3(jnp.where(covered(x, sizes), x, 0), padded=True), (sizes + 1) // 2
    for block in blocks:
        y = x
        for layer in block.layers:
            y = layer(jnp.where(covered(y, sizes), y, 0) if layer.kernel.shape[0] > 1 else y)
            sizes = (sizes + 1) // 2 if layer.stride > 1 else sizes
        x = nnx.relu(y + (x if block.shortcut is None else block.shortcut(x)))
    return x, sizes


def torch_names(stages: Any, prefix: str = "") -> Iterator[Named]:
    """Yields each layer with its names in timm and torchvision."""
    stem, *first_blocks = stages[0].layers
    yield Named(stem.conv, f"{prefix}conv1", f"{prefix}bn1")
    for number, blocks in enumerate([first_blocks, *(s.layers for s in stages[1:])], start=1):
        for index, block in enumerate(blocks):
            name = f"{prefix}layer{number}.{index}"
            for place, layer in enumerate(block.layers, start=1):
                yield Named(layer, f"{name}.conv{place}", f"{name}.bn{place}")
            if block.shortcut is not None:
                yield Named(block.shortcut, f"{name}.downsample.0", f"{name}.downsample.1")
