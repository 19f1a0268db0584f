"""The 3 x 3 convolution as Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016).

A tile of 4 x 4 outputs takes 36 products for each pair of channels in place of 144, which on a
CPU outweighs the transforms from about 64 channels on. It needs float32: in bfloat16 the
transforms lose too many digits, and accelerators have faster convolutions of their own.

    transformed = winograd.transform_kernel(kernel)  # once
    y = winograd.convolve(x, transformed)            # equals convolution.convolve(x, kernel)
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_TILE, _WINDOW = 4, 6

_TILES_IN_A_STRIP = 400

_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)

_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24

_OUTPUT = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def _along_both_axes(transform: np.ndarray) -> np.ndarray:
    return np.kron(transform, transform).astype(np.float32)


def transform_kernel[Kernel: (np.ndarray, Array)](kernel: Kernel) -> Kernel:
    """`[3, 3, inputs, outputs]` to `[36, inputs, outputs]`. A NumPy kernel compiles nothing."""
    return (_along_both_axes(_KERNEL) @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])


def _windows(x: Array) -> Array:
    """The overlapping 6 x 6 window of each tile, `[36, tiles * channels]`.

    These are slices because XLA would fuse all earlier work into a gather, and run it slowly.
    """
    for axis in (-2, -3):
        starts = x.shape[axis] - _WINDOW + 1
        x = jnp.stack([jax.lax.slice_in_dim(x, i, i + starts, _TILE, axis) for i in range(_WINDOW)])
    return x.reshape(_WINDOW**2, -1)


def _convolve_tiles(x: Array, transformed: Array, backward: bool) -> Array:
    """Convolves whole tiles that come with their border.

    Going backward needs the mirrored kernel. Mirroring each window and each result does the
    same, so one copy of the weights serves both ways.
    """
    batch, height, width, channels = x.shape
    rows, columns, order = height // _TILE, width // _TILE, -1 if backward else 1
    spectra = _along_both_axes(_INPUT[:, ::order]) @ _windows(x)
    spectra = spectra.reshape(_WINDOW**2, -1, channels)
    products = spectra @ (transformed.mT if backward else transformed)
    tiles = _along_both_axes(_OUTPUT[::order]) @ products.reshape(_WINDOW**2, -1)
    y = tiles.reshape(_TILE, _TILE, batch, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(batch, rows * _TILE, columns * _TILE, -1)


@jax.jit(static_argnames=("border", "backward"))
def convolve_in_strips(
    x: Array, transformed: Array, *, border: int = 1, backward: bool = False
) -> Array:
    """Adds a `border` of zeros, and takes strips whose windows fit in the processor's cache."""
    batch, height, width = len(x), x.shape[1] + 2 * border - 2, x.shape[2] + 2 * border - 2
    rows, columns = math.ceil(height / _TILE), math.ceil(width / _TILE)
    strip = _TILE * math.ceil(rows / math.ceil(batch * rows * columns / _TILES_IN_A_STRIP))
    below, right = border + -height % strip, border + -width % _TILE
    x = jnp.pad(x, ((0, 0), (border, below), (border, right), (0, 0)))

    def add_strip(index: Array, y: Array) -> Array:
        part = jax.lax.dynamic_slice_in_dim(x, index * strip, strip + 2, axis=1)
        done = _convolve_tiles(part, transformed, backward)
        return jax.lax.dynamic_update_slice_in_dim(y, done, index * strip, axis=1)

    # Filled from x, because XLA would set aside every layer's zeros at the start of the program.
    shape = batch, x.shape[1] - 2, x.shape[2] - 2, transformed.shape[1 if backward else 2]
    y = jax.lax.fori_loop(0, shape[1] // strip, add_strip, jnp.full(shape, x[0, 1, 1, 0]))
    return y[:, :height, :width]


@jax.custom_vjp
def convolve(
    x: Float[Array, "batch height width inputs"], transformed: Float[Array, "36 inputs outputs"]
) -> Float[Array, "batch height width outputs"]:
    """Convolves at stride 1 with a border of zeros. The kernel gets no gradient."""
    return convolve_in_strips(x, transformed)


def _backward(transformed: Array, cotangent: Array) -> tuple[Array, None]:
    return convolve_in_strips(cotangent, transformed, backward=True), None


convolve.defvjp(lambda x, transformed: (convolve(x, transformed), transformed), _backward)
