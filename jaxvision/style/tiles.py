"""Running the transform network on a large photograph, a tile at a time.

The network normalises each layer over the whole image, so tiles painted on their own would differ
in tone. Here all tiles share one set of means and variances, and each sees all the pixels that
reach its middle, so that no seam shows.
"""

import math
from collections.abc import Iterator
from itertools import product

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision.models.style import STRIDE, Moments, Painter
from jaxvision.style.programs import jit_recent_shapes

_TILE = 768
_CROP, _CROPS = 128, 96


def _sample(photograph: np.ndarray) -> np.ndarray:
    """Cuts small crops that are spread evenly over the photograph, on a Fibonacci lattice."""
    room = np.maximum(np.array(photograph.shape[:2]) - _CROP, 0)
    places = (np.arange(_CROPS)[:, None] + 0.5) * [1 / _CROPS, (math.sqrt(5) - 1) / 2] % 1
    corners = (places * room).astype(int)
    return np.stack([photograph[y : y + _CROP, x : x + _CROP] for y, x in corners])


def _spans(length: int, reach: int) -> Iterator[tuple[slice, slice, slice]]:
    """Yields each tile's span along an axis, and that of its middle in the image and in the tile.

    The last tile is moved back inside the image, so that all have one shape and compile once.
    """
    size, done = min(length, max(_TILE, 4 * reach)), 0
    while done < length:
        start = min(max(done - reach, 0), length - size)
        end = length if start + size == length else start + size - reach
        yield slice(start, start + size), slice(done, end), slice(done - start, end - start)
        done = end


_moments = jit_recent_shapes(Painter.moments)


@jit_recent_shapes
def _paint(model: Painter, moments: list[Moments], tile: Array) -> Array:
    return jnp.rint(model.with_moments(tile[None], moments)[0]).astype(jnp.uint8)


def paint_in_tiles(model: Painter, photograph: np.ndarray) -> np.ndarray:
    """Stylizes a uint8 photograph. The memory on the device does not depend on its size."""
    height, width, _ = photograph.shape
    moments = _moments(model, _sample(photograph))
    padded = np.pad(photograph, ((0, -height % STRIDE), (0, -width % STRIDE), (0, 0)), "edge")
    image = np.empty_like(padded)
    for rows, columns in product(*(_spans(side, model.reach) for side in padded.shape[:2])):
        tile, middle, middle_of_tile = zip(rows, columns, strict=True)
        image[middle] = np.asarray(_paint(model, moments, padded[tile]))[middle_of_tile]
    return image[:height, :width]
