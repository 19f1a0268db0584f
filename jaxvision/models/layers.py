"""The convolution block that the networks are built from, and freezing it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.models.kernels.convolution import convolve

_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)

_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)

blank = jax.make_user_context(False)
"""Networks that are built `with blank(True)` draw no weights, as stored ones will replace them."""


class Frozen(nnx.Variable):
    """A weight that training leaves alone."""


def normalize_images(images: Array, dtype: Any) -> Array:
    """RGB from 0 to 255, scaled as ImageNet networks expect it."""
    return ((images.astype(jnp.float32) - _MEAN) / _DEVIATION).astype(dtype)


def random_kernel(rngs: nnx.Rngs, shape: tuple[int, ...], gain: float = 1.0) -> nnx.Param:
    """Normal weights of variance gain^2 / fan-in.

    NumPy draws them, because JAX would compile its generator anew for every shape.
    """
    if blank.value:
        return nnx.Param(np.zeros(shape, np.float32))
    rng = np.random.default_rng(np.asarray(jax.random.key_data(rngs.params())))
    deviation = np.float32(gain / math.sqrt(math.prod(shape[:-1])))
    return nnx.Param(jax.device_put(rng.standard_normal(shape, np.float32) * deviation))


def space_to_depth(x: Array, factor: int) -> Array:
    """Moves each square of `factor` x `factor` pixels into the channels of one."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // factor, factor, width // factor, factor * channels)
    return x.swapaxes(2, 3).reshape(batch, height // factor, width // factor, -1)


class ConvNorm(nnx.Module):
    """A convolution, BatchNorm and, unless `relu` is off, a ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 3,
        *,
        stride: int = 1,
        relu: bool = True,
        rngs: nnx.Rngs,
    ) -> None:
        self.stride, self.relu = stride, relu
        self.kernel: nnx.Variable = random_kernel(rngs, (size, size, inputs, outputs))
        self.norm: Any = nnx.BatchNorm(outputs, momentum=0.9, epsilon=1e-5, rngs=rngs)
        self.bias: Any = nnx.data(None)

    def __call__(self, x: Array) -> Array:
        y = convolve(x, self.kernel[...], self.stride)
        y = y + self.bias[...].astype(x.dtype) if self.norm is None else self.norm(y)
        return (jax.nn.relu(y) if self.relu else y).astype(x.dtype)

    def freeze(self) -> None:
        """Folds the stored BatchNorm statistics into the convolution, and fixes its weights."""
        if self.norm is None:
            return
        norm = self.norm
        kernel, scale, bias, mean, variance = (
            np.asarray(v.get_value())
            for v in (self.kernel, norm.scale, norm.bias, norm.mean, norm.var)
        )
        gain = scale / np.sqrt(variance + norm.epsilon)
        self.kernel = Frozen(jax.device_put(kernel * gain))
        self.bias = Frozen(jax.device_put(bias - mean * gain))
        self.norm = None


class Residual(nnx.Module):
    """relu(x + layers(x)), with x passed through `shortcut` where its shape must change."""

    def __init__(self, layers: list[ConvNorm], shortcut: ConvNorm | None = None) -> None:
        self.layers = nnx.List(layers)
        self.shortcut = nnx.data(shortcut)

    def __call__(self, x: Array) -> Array:
        y = x
        for layer in self.layers:
            y = layer(y)
        return jax.nn.relu(y + (x if self.shortcut is None else self.shortcut(x)))


def freeze(module: nnx.Module) -> None:
    """Freezes every ConvNorm in a module: for stages that are not trained, and for inference."""
    for _, layer in list(nnx.iter_modules(module)):
        if isinstance(layer, ConvNorm):
            layer.freeze()
