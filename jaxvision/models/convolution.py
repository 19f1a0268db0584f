"""The convolution of all networks. On a CPU it steers around XLA's slow forms of it."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision.models import winograd

portable = jax.make_user_context(False)
"""Networks that are built and traced `with portable(True)` do nothing for one kind of device."""


def _tuned_for_cpu() -> bool:
    return jax.default_backend() == "cpu" and not portable.value


def _border(kernel: Array, padded: bool) -> tuple[int, int]:
    return padded * (kernel.shape[0] // 2), padded * (kernel.shape[1] // 2)


def _plain(x: Array, kernel: Array, stride: int, padded: bool, extra_rows: int = 0) -> Array:
    (top, left), layout = _border(kernel, padded), ("NHWC", "HWIO", "NHWC")
    padding = (top, top + extra_rows), (left, left)
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)


def _suits_winograd(x: Array, kernel: Array, stride: int) -> bool:
    """The kernel is transformed at each call, so the wider it is, the more pixels it needs."""
    pixels, channels = math.prod(x.shape[:-1]), x.shape[-1]
    is_possible = kernel.shape[:2] == (3, 3) and stride == 1 and x.dtype == jnp.float32
    return is_possible and channels >= 64 and pixels >= 4 * channels


def _direct(x: Array, kernel: Array, stride: int, padded: bool) -> Array:
    rows = (x.shape[1] - len(kernel)) // stride + 1
    if padded or rows < 4:
        return _plain(x, kernel, stride, padded)
    # With no padding at all, XLA lays out every patch at once, and takes up to four times as long.
    return _plain(x, kernel, stride, padded, extra_rows=1)[:, :rows]


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _on_cpu(x: Array, kernel: Array, stride: int, padded: bool) -> Array:
    """This runs in inference and in frozen stages. A layer that trains takes `_direct`."""
    if _suits_winograd(x, kernel, stride):
        return winograd.convolve_in_strips(x, winograd.transform_kernel(kernel), border=int(padded))
    return _direct(x, kernel, stride, padded)


def _kernel_gradient(x: Array, kernel: Array, stride: int, padded: bool, cotangent: Array) -> Array:
    """One product, of the input shifted down by each tap with the cotangent shifted across.

    XLA's own form transposes both arrays and convolves them, which takes up to five times as long.
    """
    (batch, rows, columns, _), (down, across, inputs, outputs) = cotangent.shape, kernel.shape
    (top, left), shifts = _border(kernel, padded), math.ceil(across / stride)
    cells = columns + shifts - 1  # Each holds `stride` neighbours of a row as its channels.
    border = (0, 0, 0), (top, top, 0), (left, cells * stride - x.shape[2] - left, 0), (0, 0, 0)
    x = jax.lax.pad(x, x.dtype.type(0), border).reshape(batch, -1, cells, stride * inputs)
    xs = [x[:, i : i + (rows - 1) * stride + 1 : stride] for i in range(down)]
    ys = [jnp.pad(cotangent, ((0, 0), (0, 0), (j, shifts - 1 - j), (0, 0))) for j in range(shifts)]
    a, b = (jax.lax.collapse(jnp.concatenate(parts, axis=-1), 0, 3) for parts in (xs, ys))
    taps = (a.T @ b).reshape(down, stride, inputs, shifts, outputs).transpose(0, 3, 1, 2, 4)
    return taps.reshape(down, -1, inputs, outputs)[:, :across]


def _backward(stride: int, padded: bool, saved: tuple, cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved
    (toward_x,) = jax.linear_transpose(lambda x: _plain(x, kernel, stride, padded), x)(cotangent)
    return toward_x, _kernel_gradient(x, kernel, stride, padded, cotangent)


_on_cpu.defvjp(lambda x, kernel, *rest: (_direct(x, kernel, *rest), (x, kernel)), _backward)


def convolve_patches(x: Array, kernel: Array, stride: int = 1) -> Array:
    """`convolve` as one product with the patches. On a CPU it suits few channels or few pixels."""
    (_, height, width, _), size = x.shape, len(kernel)
    x = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    shifts = np.ndindex(size, size)
    patches = [x[:, i : i + height : stride, j : j + width : stride] for i, j in shifts]
    return jnp.concatenate(patches, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])


def convolve(x: Array, kernel: Array, stride: int = 1, *, padded: bool = True) -> Array:
    """`padded` pads an odd kernel equally on both sides, as PyTorch does and "SAME" does not."""
    kernel = kernel.astype(x.dtype)
    if not _tuned_for_cpu():
        return _plain(x, kernel, stride, padded)
    is_tiny = _border(kernel, padded) == (1, 1) and max(x.shape[1:3]) <= 2 * stride
    if is_tiny or kernel.shape[:2] == (1, 1):
        return convolve_patches(x, kernel, stride)  # XLA's own takes several times as long.
    return _on_cpu(x, kernel, stride, padded)


def convolve_unpadded(x: Array, kernel: Array, strides: tuple, *_: object, **__: object) -> Array:
    """The `conv_general_dilated` of an `nnx.Conv` with "VALID" padding and one stride."""
    return convolve(x, kernel, strides[0], padded=False)
