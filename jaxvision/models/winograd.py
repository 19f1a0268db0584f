"""The 3 x 3 convolution as Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016), for fixed weights.

A tile of 4 x 4 outputs takes 36 products for each pair of channels in place of 144, which on a
CPU outweighs the transforms from about 64 channels on. It needs float32: in bfloat16 the
transforms lose too many digits, and accelerators have faster convolutions of their own.

    transformed = winograd.transform_kernel(kernel)  # once
    y = winograd.convolve(x, transformed)            # equals layers.convolve(x, kernel)
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_TILE, _WINDOW = 4, 6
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


def transform_kernel(
    kernel: Float[np.ndarray, "3 3 inputs outputs"],
) -> Float[np.ndarray, "36 inputs outputs"]:
    """The kernel in the form that `convolve` takes. NumPy does it, so nothing is compiled."""
    return np.tensordot(_along_both_axes(_KERNEL), kernel.reshape(9, *kernel.shape[2:]), axes=1)


def _windows(x: Array, rows: int, columns: int) -> Array:
    """`[36, tiles * channels]`: the overlapping 6 x 6 window of each tile."""
    batch, height, width, channels = x.shape
    below, right = rows * _TILE - height + 1, columns * _TILE - width + 1
    x = jnp.pad(x, ((0, 0), (1, below), (1, right), (0, 0)))
    down, across, image, row, column = jnp.indices((6, 6, batch, rows, columns), sparse=True)
    pixel = (image * x.shape[1] + row * _TILE + down) * x.shape[2] + column * _TILE + across
    return x.reshape(-1, channels).at[pixel.ravel()].get(mode="promise_in_bounds").reshape(36, -1)


def _convolve(x: Array, transformed: Array, *, backward: bool) -> Array:
    batch, height, width, channels = x.shape
    rows, columns = -(-height // _TILE), -(-width // _TILE)
    order = -1 if backward else 1
    spectra = _along_both_axes(_INPUT[:, ::order]) @ _windows(x, rows, columns)
    products = spectra.reshape(36, -1, channels) @ (transformed.mT if backward else transformed)
    tiles = _along_both_axes(_OUTPUT[::order]) @ products.reshape(36, -1)
    y = tiles.reshape(_TILE, _TILE, batch, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(batch, rows * _TILE, columns * _TILE, -1)[:, :height, :width]


@jax.custom_vjp
def convolve(
    x: Float[Array, "batch height width inputs"], transformed: Float[Array, "36 inputs outputs"]
) -> Float[Array, "batch height width outputs"]:
    """Convolves at stride 1 with a border of zeros. The kernel gets no gradient."""
    return _convolve(x, transformed, backward=False)


def _backward(transformed: Array, cotangent: Array) -> tuple[Array, None]:
    return _convolve(cotangent, transformed, backward=True), None


convolve.defvjp(lambda x, transformed: (convolve(x, transformed), transformed), _backward)
