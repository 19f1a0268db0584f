"""The convolutions of VGG (Simonyan and Zisserman, 2015), as a fixed source of features."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.backend import compute_dtype, on_cpu
from jaxvision.config.backbones import Published
from jaxvision.errors import UserError, concerning
from jaxvision.models.kernels import winograd
from jaxvision.models.kernels.convolution import convolve, convolve_patches
from jaxvision.models.kernels.pooling import (
    max_pool_2x2,
)
from jaxvision.models.layers import Frozen, normalize_images
from jaxvision.models.weights import Safetensors, Tensors, fetch_weights, take, take_kernel


class Layout(NamedTuple):
    depths: tuple[int, ...]
    """The convolutions in each block. Pooling lies between the blocks."""
    widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    weights: Published | None = None


LAYOUTS = {
    "vgg16": Layout((2, 2, 3, 3, 3), weights=Published("timm/vgg16.tv_in1k")),
    "vgg19": Layout((2, 2, 4, 4, 4), weights=Published("timm/vgg19.tv_in1k")),
    "tiny": Layout((1, 1, 1, 2, 1), widths=(8, 16, 16, 16, 16)),
}


class Layer(NamedTuple):
    name: str
    stride: int
    inputs: int
    outputs: int


def _all_layers(layout: Layout) -> list[Layer]:
    layers: list[Layer] = []
    for block, (depth, width) in enumerate(zip(layout.depths, layout.widths, strict=True)):
        for index in range(depth):
            inputs = layers[-1].outputs if layers else 3
            layers.append(Layer(f"relu{block + 1}_{index + 1}", 2**block, inputs, width))
    return layers


def layers_up_to(network: str, wanted: Collection[str]) -> list[Layer]:
    """A network's layers as far as the deepest of `wanted`, which are names like "relu4_2"."""
    layers = _all_layers(LAYOUTS[network])
    names = [layer.name for layer in layers]
    for name in wanted:
        if name not in names:
            raise UserError(f"{network} has no layer {name!r}: use {', '.join(names)}")
    return layers[: 1 + max(map(names.index, wanted))]


class _Conv(nnx.Module):
    def __init__(self, kernel: np.ndarray, bias: np.ndarray, dtype: Any, plain: bool) -> None:
        self.convolve: Any = convolve if plain else convolve_patches
        if not plain and kernel.shape[2] > 3:
            self.convolve, kernel = winograd.convolve, winograd.transform_kernel(kernel)
        self.kernel = Frozen(jax.device_put(kernel.astype(dtype, copy=False)))
        self.bias = Frozen(jax.device_put(bias.astype(dtype)))

    def __call__(self, x: Array) -> Array:
        return jax.nn.relu(self.convolve(x, self.kernel[...]) + self.bias[...])


class Vgg(nnx.Module):
    """RGB images from 0 to 255, `[batch, H, W, 3]`, to the features of the layers asked for.

    `weights` has a kernel and a bias for each layer to build; `load_vgg` reads them. In float32
    on a CPU the convolutions are Winograd's, and otherwise they are plain.
    """

    def __init__(
        self, weights: Mapping[Layer, tuple[np.ndarray, np.ndarray]], *, dtype: Any = None
    ) -> None:
        self.layers, self.dtype = tuple(weights), dtype or compute_dtype()
        plain = not on_cpu() or self.dtype != jnp.float32
        self.convs = nnx.List([_Conv(*pair, self.dtype, plain) for pair in weights.values()])

    def __call__(self, images: Array, names: Collection[str]) -> dict[str, Array]:
        x, stride, features = normalize_images(images, self.dtype), 1, {}
        for layer, conv in zip(self.layers, self.convs, strict=True):
            x, stride = conv(max_pool_2x2(x) if layer.stride > stride else x), layer.stride
            features[layer.name] = x
            if features.keys() >= set(names):
                break
        return {name: features[name] for name in names}


type Weights = dict[Layer, tuple[np.ndarray, np.ndarray]]


def _read_weights(layers: list[Layer], tensors: Tensors) -> Weights:
    def read(index: int, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        # PyTorch numbers each convolution, each ReLU and each pooling in turn.
        name = f"features.{2 * index + layer.stride.bit_length() - 1}"
        kernel = take_kernel(tensors, name, (3, 3, layer.inputs, layer.outputs))
        return kernel, take(tensors, f"{name}.bias", (layer.outputs,))

    return {layer: read(index, layer) for index, layer in enumerate(layers)}


def _random_weights(layers: list[Layer]) -> Weights:
    """Draws the same weights at every call, so that scores can be compared."""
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
    published = LAYOUTS[network].weights
    return fetch_weights(published) if published else None


def load_vgg(
    network: str, names: Collection[str], *, weights: Path | None = None, dtype: Any = None
) -> Vgg:
    """Builds "vgg16", "vgg19" or "tiny", only as deep as the layers `names` need.

    `weights` is a local safetensors file in place of the download.
    """
    layers = layers_up_to(network, names)
    if (path := weights or vgg_file(network)) is None:
        return Vgg(_random_weights(layers), dtype=dtype)
    with concerning(f"{path}: not the safetensors weights of {network}"):
        return Vgg(_read_weights(layers, Safetensors(path)), dtype=dtype)
