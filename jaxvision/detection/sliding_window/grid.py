"""Where the windows lie, and the pixels that the classifier gets for them.

The classifier's input is always one square. To look for objects of another size or shape, the
image is stretched until they would fill that square, but for a margin.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import ops
from jaxvision.data.letterbox import BACKGROUND
from jaxvision.ops.resampling import crop_and_resize

CONTEXT = 1.5
"""The classifier sees this much of the image for a box of side 1: an outline needs both sides."""


def boxes_around(centres: Array, sizes: Array) -> Array:
    boxes = jnp.concatenate(jnp.broadcast_arrays(centres, sizes), axis=-1)
    return ops.convert_boxes(boxes, "cxcywh", "xyxy")


def _cut(image: Array, centres: Array, shapes: Array, size: tuple[int, int], window: int) -> Array:
    extents = shapes * (CONTEXT * np.array(size[::-1], np.float32) / window)
    return crop_and_resize(image, boxes_around(centres, extents), size=size, fill=BACKGROUND)


def cut_crops(image: Array, boxes: Array, window: int) -> Array:
    """The classifier's input for each box."""
    centres, sizes = jnp.split(ops.convert_boxes(boxes, "xyxy", "cxcywh"), 2, axis=-1)
    return _cut(image, centres, sizes, (window, window), window)


class WindowGrid(NamedTuple):
    """Windows of one shape in rows and columns. Pairs are (x, y), in the image's pixels."""

    centre: Any
    shape: Any
    """The size of the box that each window stands for."""
    counts: tuple[int, int]
    window: int
    stride: int
    """Like `window`, in the classifier's pixels."""

    @property
    def step(self) -> Any:
        return self.shape * (CONTEXT * self.stride / self.window)

    def covering(self, extent: np.ndarray) -> "WindowGrid":
        """With as many windows as it takes for their boxes to span `extent`, and at least one."""
        columns, rows = np.ceil(np.maximum(extent - self.shape, 0) / self.step).astype(int).tolist()
        return self._replace(counts=(columns + 1, rows + 1))

    def boxes(self) -> Array:
        """`[rows, columns, 4]`."""
        places = jnp.meshgrid(
            *(jnp.arange(n, dtype=jnp.float32) - (n - 1) / 2 for n in self.counts)
        )
        return boxes_around(self.centre + jnp.stack(places, axis=-1) * self.step, self.shape)

    def cut(self, image: Array) -> Array:
        """The stretched image in which the windows are the crops, `stride` pixels apart."""
        width, height = (self.window + (count - 1) * self.stride for count in self.counts)
        return _cut(image, self.centre[None], self.shape[None], (height, width), self.window)[0]
