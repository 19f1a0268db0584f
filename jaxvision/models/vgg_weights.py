"""timm's and torchvision's VGG weights, put into our layers."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision.models.vgg import LAYOUTS, Layer, Vgg, layers_up_to
from jaxvision.models.weights import fetch_weights, read_tensors

Weights = dict[Layer, tuple[np.ndarray, np.ndarray]]


def _read_weights(layers: list[Layer], path: Path) -> Weights:
    # PyTorch numbers each convolution, each ReLU and each pooling in turn.
    names = {
        layer: f"features.{2 * index + layer.stride.bit_length() - 1}"
        for index, layer in enumerate(layers)
    }
    shapes: dict[str, tuple[int, ...]] = {}
    for layer, name in names.items():
        shapes[f"{name}.weight"] = (layer.outputs, layer.inputs, 3, 3)
        shapes[f"{name}.bias"] = (layer.outputs,)
    tensors = read_tensors(path, shapes)
    return {
        layer: (tensors[f"{name}.weight"].transpose(2, 3, 1, 0), tensors[f"{name}.bias"])
        for layer, name in names.items()
    }


def _random_weights(layers: list[Layer]) -> Weights:
    """Always the same ones, so that scores can be compared."""
    rng = np.random.default_rng(0)
    return {
        layer: (
            rng.normal(0, (2 / 9 / layer.inputs) ** 0.5, (3, 3, layer.inputs, layer.outputs)),
            np.zeros(layer.outputs),
        )
        for layer in layers
    }


def vgg_file(network: str) -> Path | None:
    """The file of a network's ImageNet weights, downloaded once. `tiny` has none."""
    repository = LAYOUTS[network].repository
    return fetch_weights(repository) if repository else None


def load_vgg(
    network: str, names: Collection[str], *, weights: Path | None = None, dtype: Any = None
) -> Vgg:
    """ "vgg16", "vgg19" or "tiny", built and read only as deep as the layers `names` need.

    `weights` is a local safetensors file in place of the download.
    """
    layers = layers_up_to(network, names)
    path = weights or vgg_file(network)
    return Vgg(_read_weights(layers, path) if path else _random_weights(layers), dtype=dtype)
