"""The network that paints a picture in one pass (after Johnson et al., 2016)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision.models.layers import compute_dtype, normalize_images, random_kernel

_STRIDE = 4


def _mirrored_convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Pads with the mirrored picture, because zeros would paint a dark border."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="reflect")
    return jax.lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        (stride,) * 2,
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def _enlarge(x: Array) -> Array:
    """Repeats each pixel, because a transposed convolution would paint a checkerboard."""
    return x.repeat(2, axis=1).repeat(2, axis=2)


class _Conv(nnx.Module):
    """A convolution with each picture's own normalisation (Ulyanov et al., 2016)."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, *, stride: int = 1) -> None:
        self.stride = stride
        self.kernel = random_kernel(rngs, (3, 3, inputs, outputs))
        self.scale, self.bias = nnx.Param(jnp.ones(outputs)), nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Array) -> Array:
        y = _mirrored_convolve(x, self.kernel[...], self.stride).astype(jnp.float32)
        y -= y.mean(axis=(1, 2), keepdims=True)
        y *= jax.lax.rsqrt((y**2).mean(axis=(1, 2), keepdims=True) + 1e-5)
        return (y * self.scale[...] + self.bias[...]).astype(x.dtype)


class _Residual(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.first, self.second = _Conv(width, width, rngs), _Conv(width, width, rngs)

    def __call__(self, x: Array) -> Array:
        return x + self.second(jax.nn.relu(self.first(x)))


class Painter(nnx.Module):
    """RGB images from 0 to 255, `[batch, H, W, 3]` of any size, to paintings of the same form.

    Most of the work is done at a quarter of the size. What the way down saw is added on the way
    up, so that the photograph's fine edges need not be learnt.
    """

    def __init__(
        self, width: int = 16, depth: int = 4, *, dtype: Any = None, rngs: nnx.Rngs
    ) -> None:
        self.width, self.dtype = width, dtype or compute_dtype()
        self.first = _Conv(3, width, rngs)
        self.down = nnx.List([_Conv(n, 2 * n, rngs, stride=2) for n in (width, 2 * width)])
        self.middle = nnx.Sequential(*(_Residual(4 * width, rngs) for _ in range(depth)))
        self.up = nnx.List([_Conv(2 * n, n, rngs) for n in (2 * width, width)])
        self.kernel = random_kernel(rngs, (3, 3, width, 3), gain=0.5)
        self.bias = nnx.Param(jnp.zeros(3))

    def __call__(self, images: Array) -> Array:
        _, height, width, _ = images.shape
        spare = ((0, 0), (0, -height % _STRIDE), (0, -width % _STRIDE), (0, 0))
        x = normalize_images(jnp.pad(images, spare, mode="edge"), self.dtype)
        x, seen = jax.nn.relu(self.first(x)), []
        for conv in self.down:
            seen.append(x)
            x = jax.nn.relu(conv(x))
        x = self.middle(x)
        for conv in self.up:
            x = jax.nn.relu(conv(_enlarge(x))) + seen.pop()
        logits = _mirrored_convolve(x, self.kernel[...]).astype(jnp.float32) + self.bias[...]
        return 255 * jax.nn.sigmoid(logits[:, :height, :width])
