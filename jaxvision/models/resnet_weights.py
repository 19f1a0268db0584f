"""timm's and torchvision's ResNet weights, put into our stages."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from flax import nnx

from jaxvision.models.layers import ConvNorm
from jaxvision.models.weights import read_tensors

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
