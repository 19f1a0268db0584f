"""The convolution of all networks. On a CPU it steers around XLA's slow forms of it."""

import math
from functools import partial, reduce
from itertools import starmap

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxvision.backend import tuned_for_cpu
from jaxvision.models.kernels import winograd


def _border(kernel: Array, padded: bool) -> tuple[int, int]:
    return padded * ((kernel.shape[0] - 1) // 2), padded * ((kernel.shape[1] - 1) // 2)


def _groups(x: Array, kernel: Array) -> int:
    return x.shape[-1] // kernel.shape[2]


def _plain(x: Array, kernel: Array, stride: int, padded: bool, extra_rows: int = 0) -> Array:
    (top, left), layout = _border(kernel, padded), ("NHWC", "HWIO", "NHWC")
    padding = (top, top + extra_rows), (left, left)
    options: dict = {"dimension_numbers": layout, "feature_group_count": _groups(x, kernel)}
    return lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, **options)


def _suits_winograd(x: Array, kernel: Array, stride: int) -> bool:
    """Whether Winograd pays. Transforming a wide kernel at each call needs many pixels."""
    pixels, channels = math.prod(x.shape[:-1]), x.shape[-1]
    is_possible = kernel.shape[:2] == (3, 3) and stride == 1 and x.dtype == jnp.float32
    return is_possible and channels >= 64 and pixels >= 4 * channels


def _direct(x: Array, kernel: Array, stride: int, padded: bool) -> Array:
    rows = (x.shape[1] - len(kernel)) // stride + 1
    if padded or rows < 4:
        return _plain(x, kernel, stride, padded)
    # With no padding at all, XLA lays out every patch at once, and takes up to four times as long.
    return _plain(x, kernel, stride, padded, extra_rows=1)[:, :rows]


@partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _on_cpu(x: Array, kernel: Array, stride: int, padded: bool) -> Array:
    """Convolves where no gradient is taken: in inference and in frozen stages."""
    if _suits_winograd(x, kernel, stride):
        return winograd.convolve_in_strips(x, winograd.transform_kernel(kernel), border=int(padded))
    return _direct(x, kernel, stride, padded)


def _stacked_rows(
    x: Array, kernel: Array, stride: int, padded: bool, rows: int, cells: int
) -> Array:
    """`[batch * rows * cells, -1]`. A cell holds `stride` columns, as tall as the kernel."""
    (batch, height, width, channels), (top, left) = x.shape, _border(kernel, padded)
    border = (0, 0, 0), (top, top, 0), (left, cells * stride - width - left, 0), (0, 0, 0)
    x = lax.pad(x, x.dtype.type(0), border)
    x = x.reshape(batch, height + 2 * top, cells, stride * channels)
    shifted = [x[:, i : i + (rows - 1) * stride + 1 : stride] for i in range(len(kernel))]
    return lax.collapse(jnp.concatenate(shifted, axis=-1), 0, 3)


def _as_one_product(x: Array, kernel: Array, stride: int, padded: bool, shape: tuple) -> Array:
    """The convolution whose result has `shape`. Its gradient by the kernel is one product too.

    XLA's own gradient transposes both arrays and convolves them, in up to five times as long.
    """
    (batch, rows, columns, outputs), (down, across, inputs, _) = shape, kernel.shape
    shifts = math.ceil(across / stride)
    stacked = _stacked_rows(x, kernel, stride, padded, rows, columns + shifts - 1)
    taps = jnp.pad(kernel, ((0, 0), (0, -across % stride), (0, 0), (0, 0)))
    taps = taps.reshape(down, shifts, stride * inputs, outputs).swapaxes(1, 2)
    products = stacked @ taps.reshape(-1, shifts * outputs)
    products = products.reshape(batch, rows, columns + shifts - 1, shifts * outputs)
    parts = (y[:, :, j : j + columns] for j, y in enumerate(jnp.split(products, shifts, -1)))
    return reduce(jnp.add, parts)


@_on_cpu.defjvp
def _on_cpu_jvp(stride: int, padded: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (x, kernel), (dx, dkernel) = primals, tangents
    y = _direct(x, kernel, stride, padded)
    along_x = _plain(dx, kernel, stride, padded)
    return y, along_x + _as_one_product(x, dkernel, stride, padded, y.shape)


def convolve_patches(x: Array, kernel: Array, stride: int = 1) -> Array:
    """`convolve` as one product with the patches. On a CPU it suits few channels or few pixels."""
    (_, height, width, _), size = x.shape, len(kernel)
    x = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    shifts = np.ndindex(size, size)
    patches = [x[:, i : i + height : stride, j : j + width : stride] for i, j in shifts]
    return jnp.concatenate(patches, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])


def _depthwise(x: Array, kernel: Array, stride: int, padded: bool) -> Array:
    """Sums shifted slices. On a CPU, XLA's grouped convolution takes many times as long."""
    (top, left), (down, across, _, _) = _border(kernel, padded), kernel.shape
    x = jnp.pad(x, ((0, 0), (top, top), (left, left), (0, 0)))
    rows, columns = x.shape[1] - down + 1, x.shape[2] - across + 1

    def shifted(i: int, j: int) -> Array:
        ends = x.shape[0], i + rows, j + columns, x.shape[-1]
        return lax.slice(x, (0, i, j, 0), ends, (1, stride, stride, 1))

    # A network has hundreds of these terms, and `lax` traces them several times as fast as `jnp`.
    taps = lax.split(kernel.reshape(down * across, 1, 1, -1), [1] * (down * across))
    return reduce(lax.add, map(lax.mul, starmap(shifted, np.ndindex(down, across)), taps))


def convolve(x: Array, kernel: Array, stride: int = 1, *, padded: bool = True) -> Array:
    """Convolves `[batch, H, W, inputs]` with a kernel `[h, w, inputs / groups, outputs]`.

    `padded` pads an odd kernel equally on both sides, as PyTorch does and "SAME" does not.
    """
    kernel, groups = kernel.astype(x.dtype), _groups(x, kernel)
    if tuned_for_cpu() and 1 < groups == x.shape[-1] == kernel.shape[-1]:
        return _depthwise(x, kernel, stride, padded)
    if groups > 1 or not tuned_for_cpu():
        return _plain(x, kernel, stride, padded)
    is_tiny = padded and kernel.shape[:2] == (3, 3) and max(x.shape[1:3]) <= 2 * stride
    if is_tiny or kernel.shape[:2] == (1, 1):
        return convolve_patches(x, kernel, stride)  # XLA's own takes several times as long.
    return _on_cpu(x, kernel, stride, padded)


def convolve_unpadded(x: Array, kernel: Array, strides: tuple, *_: object, **__: object) -> Array:
    """The `conv_general_dilated` of an `nnx.Conv` with "VALID" padding and one stride."""
    return convolve(x, kernel, strides[0], padded=False)
