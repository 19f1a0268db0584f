"""The stages of ResNet-18 and ResNet-50 (He et al., 2016), laid out as timm's are."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision.models.layers import ConvNorm, Residual


class Layout(NamedTuple):
    blocks: tuple[int, ...]
    bottleneck: bool


RESNET18 = Layout((2, 2, 2, 2), bottleneck=False)
RESNET50 = Layout((3, 4, 6, 3), bottleneck=True)


def _max_of_three(x: Array, axis: int) -> Array:
    """Every second maximum of three. Slices have a fast gradient on a CPU; pooling has not."""
    length = x.shape[axis]
    padded = jnp.pad(x, [(1, 1) if i == axis else (0, 0) for i in range(x.ndim)])
    a, b, c = (jax.lax.slice_in_dim(padded, i, i + length, 2, axis) for i in range(3))
    return jnp.maximum(jnp.maximum(a, b), c)


class Stem(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv = ConvNorm(3, 64, 7, stride=2, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        # After the ReLU nothing is below 0, so padding with 0 changes no maximum.
        return _max_of_three(_max_of_three(self.conv(x), 1), 2)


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


def resnet_stage(layout: Layout, index: int, rngs: nnx.Rngs) -> nnx.Sequential:
    """Stage 0 to 3, which ends at stride 4 to 32. The first includes the stem."""
    width = 64 << index
    outputs = 4 * width if layout.bottleneck else width
    inputs, stride = (outputs // 2, 2) if index else (64, 1)
    blocks = [_block(inputs, width, stride, layout.bottleneck, rngs)]
    for _ in range(layout.blocks[index] - 1):
        blocks.append(_block(outputs, width, 1, layout.bottleneck, rngs))
    return nnx.Sequential(*([] if index else [Stem(rngs)]), *blocks)
