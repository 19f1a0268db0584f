"""The transform network, which stylizes an image in one pass (after Johnson et al., 2016)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.backend import compute_dtype
from jaxvision.models.kernels.convolution import convolve
from jaxvision.models.layers import normalize_images, random_kernel

STRIDE = 4

type Moments = tuple[Array, Array]
"""The mean and the variance of each channel."""
type MomentsOf = Callable[[Array], Moments]

_BORDER = ((0, 0), (1, 1), (1, 1), (0, 0))

_TAPS_ON_A_PIXEL = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], np.float32)
"""For the two doubled pixels where two pixels meet: which of three taps fall on either of those."""


def _mirrored_convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Pads with the mirrored image, because zeros would paint a dark border."""
    return convolve(jnp.pad(x, _BORDER, mode="reflect"), kernel, stride, padded=False)


def _halving_convolve(x: Array, kernel: Array) -> Array:
    return _mirrored_convolve(x, kernel, 2)


def enlarging_convolve(x: Array, kernel: Array) -> Array:
    """Repeats each pixel and convolves, as a transposed convolution would paint a checkerboard.

    Taps that fall on copies of one pixel are summed first, which leaves four products of nine.
    """
    (batch, height, width, inputs), outputs, taps = x.shape, kernel.shape[-1], _TAPS_ON_A_PIXEL
    merged = jnp.einsum("ayi,bxj,ijco->yxcabo", taps, taps, kernel, precision="highest")
    y = convolve(jnp.pad(x, _BORDER, mode="edge"), merged.reshape(2, 2, inputs, -1), padded=False)
    y = y.reshape(batch, height + 1, width + 1, 2, 2 * outputs).swapaxes(2, 3)
    return y.reshape(batch, 2 * height + 2, 2 * width + 2, outputs)[:, 1:-1, 1:-1]


def _moments(x: Array, axis: tuple[int, ...] = (1, 2)) -> Moments:
    mean = x.mean(axis, keepdims=True)
    return mean, ((x - mean) ** 2).mean(axis, keepdims=True)


class _Conv(nnx.Module):
    """A convolution with each image's own normalisation (Ulyanov et al., 2016)."""

    def __init__(
        self, inputs: int, outputs: int, rngs: nnx.Rngs, convolve: Callable = _mirrored_convolve
    ) -> None:
        self.convolve = convolve
        self.kernel = random_kernel(rngs, (3, 3, inputs, outputs))
        self.scale, self.bias = nnx.Param(jnp.ones(outputs)), nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Array, moments_of: MomentsOf) -> Array:
        y = self.convolve(x, self.kernel[...]).astype(jnp.float32)
        mean, variance = moments_of(y)
        y = (y - mean) * jax.lax.rsqrt(variance + 1e-5)
        return (y * self.scale[...] + self.bias[...]).astype(x.dtype)


class _Residual(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.first, self.second = _Conv(width, width, rngs), _Conv(width, width, rngs)

    def __call__(self, x: Array, moments_of: MomentsOf) -> Array:
        return x + self.second(jax.nn.relu(self.first(x, moments_of)), moments_of)


class Painter(nnx.Module):
    """The transform network: RGB images from 0 to 255, `[batch, H, W, 3]`, to stylized ones.

    Most of the work is done at a quarter of the size. What the way down saw is added on the way
    up, so that the photograph's fine edges need not be learnt.
    """

    def __init__(
        self, width: int = 16, depth: int = 4, *, dtype: Any = None, rngs: nnx.Rngs
    ) -> None:
        self.width, self.dtype = width, dtype
        self.first = _Conv(3, width, rngs)
        self.down = nnx.List([_Conv(n, 2 * n, rngs, _halving_convolve) for n in (width, 2 * width)])
        self.middle = nnx.Sequential(*(_Residual(4 * width, rngs) for _ in range(depth)))
        self.up = nnx.List([_Conv(2 * n, n, rngs, enlarging_convolve) for n in (2 * width, width)])
        self.kernel = random_kernel(rngs, (3, 3, width, 3), gain=0.5)
        self.bias = nnx.Param(jnp.zeros(3))

    @property
    def reach(self) -> int:
        """Bounds how many pixels away an input can change an output, given the moments."""
        return STRIDE * (2 * len(self.middle.layers) + 4)

    def moments(self, crops: Array) -> list[Moments]:
        """Gives each layer's moments over a batch of crops, as if they were one image."""
        found: list[Moments] = []

        def pooled(x: Array) -> Moments:
            found.append(_moments(x, (0, 1, 2)))
            return found[-1]

        self(crops, pooled)
        return found

    def with_moments(self, images: Array, moments: list[Moments]) -> Array:
        """Stylizes images with each layer normalised by the given moments instead of its own."""
        remaining = iter(moments)
        return self(images, lambda _: next(remaining))

    def __call__(self, images: Array, moments_of: MomentsOf = _moments) -> Array:
        _, height, width, _ = images.shape
        spare = ((0, 0), (0, -height % STRIDE), (0, -width % STRIDE), (0, 0))
        x = normalize_images(jnp.pad(images, spare, mode="edge"), self.dtype or compute_dtype())
        x, seen = jax.nn.relu(self.first(x, moments_of)), []
        for conv in self.down:
            seen.append(x)
            x = jax.nn.relu(conv(x, moments_of))
        for block in self.middle.layers:
            x = block(x, moments_of)
        for conv in self.up:
            x = jax.nn.relu(conv(x, moments_of)) + seen.pop()
        logits = _mirrored_convolve(x, self.kernel[...]).astype(jnp.float32) + self.bias[...]
        return 255 * jax.nn.sigmoid(logits[:, :height, :width])
