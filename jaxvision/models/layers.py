"""The convolution block that the networks are built from, and freezing it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.models import winograd

_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)

portable = jax.make_user_context(False)
"""Networks that are built and traced `with portable(True)` do nothing for one kind of device."""
blank = jax.make_user_context(False)
"""Networks that are built `with blank(True)` draw no weights, as stored ones will replace them."""


class Frozen(nnx.Variable):
    """A weight that training leaves alone."""


def compute_dtype() -> Any:
    """bfloat16 on accelerators and float32 on a CPU. Parameters are always float32."""
    return jnp.float32 if portable.value or jax.default_backend() == "cpu" else jnp.bfloat16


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


def convolve_patches(x: Array, kernel: Array, stride: int = 1) -> Array:
    """`convolve` as one product with the patches. On a CPU it suits few channels or few pixels."""
    (_, height, width, _), size = x.shape, len(kernel)
    x = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    shifts = np.ndindex(size, size)
    patches = [x[:, i : i + height : stride, j : j + width : stride] for i, j in shifts]
    return jnp.concatenate(patches, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])


def _tuned_for_cpu() -> bool:
    return jax.default_backend() == "cpu" and not portable.value


def convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Pads an odd kernel equally on both sides, as PyTorch does and "SAME" does not."""
    kernel, pad = kernel.astype(x.dtype), (len(kernel) - 1) // 2
    if len(kernel) == 3 and max(x.shape[1:3]) <= 2 * stride and _tuned_for_cpu():
        return convolve_patches(x, kernel, stride)  # XLA's own is many times slower on such a map.
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), [(pad, pad)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _convolve_fixed(x: Array, kernel: Array, stride: int) -> Array:
    """Winograd where it pays. The kernel is stored plain, so that any device can load it.

    It is transformed at each call, so the wider a layer, the more pixels it needs to gain.
    """
    pixels, channels = math.prod(x.shape[:-1]), x.shape[-1]
    pays = len(kernel) == 3 and stride == 1 and channels >= 64 and pixels >= 4 * channels
    if pays and x.dtype == jnp.float32 and _tuned_for_cpu():
        return winograd.convolve(x, winograd.transform_kernel(kernel))
    return convolve(x, kernel, stride)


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
        if self.norm is None:
            y = _convolve_fixed(x, self.kernel[...], self.stride) + self.bias[...].astype(x.dtype)
        else:
            y = self.norm(convolve(x, self.kernel[...], self.stride))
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
