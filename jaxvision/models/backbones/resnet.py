"""The stages of ResNet-18 and ResNet-50 (He et al., 2016), laid out as timm's are."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision.models.layers import ConvNorm, Residual
from jaxvision.models.weights import read_tensors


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


_NORM_NAMES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}

_TO_TORCH, _FROM_TORCH = (3, 2, 0, 1), (2, 3, 1, 0)


def torch_names(stages: Any) -> Iterator[tuple[ConvNorm, str, str]]:
    """Each layer with PyTorch's names for its convolution and its BatchNorm."""
    stem, *first_blocks = stages[0].layers
    yield stem.conv, "conv1", "bn1"
    for stage, blocks in enumerate([first_blocks, *(s.layers for s in stages[1:])], start=1):
        for index, block in enumerate(blocks):
            name = f"layer{stage}.{index}"
            for number, layer in enumerate(block.layers, start=1):
                yield layer, f"{name}.conv{number}", f"{name}.bn{number}"
            if block.shortcut is not None:
                yield block.shortcut, f"{name}.downsample.0", f"{name}.downsample.1"


def load_resnet_weights(stages: Sequence[nnx.Module], path: Path) -> None:
    variables: dict[str, nnx.Variable] = {}
    for layer, conv, norm in torch_names(stages):
        variables[f"{conv}.weight"] = layer.kernel
        variables |= {
            f"{norm}.{key}": getattr(layer.norm, ours) for key, ours in _NORM_NAMES.items()
        }
    shapes = {
        name: tuple(v.shape[axis] for axis in _TO_TORCH) if v.ndim == 4 else v.shape
        for name, v in variables.items()
    }
    for name, tensor in read_tensors(path, shapes).items():
        ours = tensor.transpose(_FROM_TORCH) if tensor.ndim == 4 else tensor
        variables[name].set_value(jax.device_put(ours))
