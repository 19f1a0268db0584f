"""Anchor shapes: fitting them to a data set, and laying them over an image."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Real

from jaxvision.errors import UserError
from jaxvision.ops.batching import map_leading_axes
from jaxvision.ops.iou import shape_iou


class Slots(NamedTuple):
    """Holds each anchor's cell index, cell size and own size, all as (x, y)."""

    cell: Array
    cell_size: Array
    anchor: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class AnchorGrid:
    """Lays one or several grids over an image, with the same number of anchors in every cell.

    The anchors of all cells, which the names here call *slots*, are numbered by scale, row, column
    and shape.
    """

    anchors: Any
    """`[scales, anchors, 2]`: width and height in pixels."""
    image_size: tuple[int, int] = dataclasses.field(metadata={"static": True})
    """Height and width in pixels."""
    cells: tuple[tuple[int, int], ...] = dataclasses.field(metadata={"static": True})
    """Rows and columns at each scale."""

    @property
    def num_slots(self) -> int:
        return sum(rows * columns for rows, columns in self.cells) * self.anchors.shape[1]

    @property
    def cell_sizes(self) -> np.ndarray:
        """`[scales, 2]`: the width and height of a cell in pixels."""
        return np.divide(self.image_size, self.cells, dtype=np.float32)[:, ::-1]

    def slots(self) -> Slots:
        per_cell = self.anchors.shape[1]
        indices = [np.indices((1, *shape, per_cell)).reshape(4, -1) for shape in self.cells]
        scale = np.repeat(np.arange(len(indices)), [index.shape[1] for index in indices])
        _, row, column, anchor = np.concatenate(indices, axis=1)
        return Slots(
            cell=jnp.asarray(np.stack([column, row], axis=-1), jnp.float32),
            cell_size=jnp.asarray(self.cell_sizes[scale]),
            anchor=jnp.asarray(self.anchors, jnp.float32)[scale, anchor],
        )

    def slot_numbers(self, cell: Array) -> Array:
        """Numbers the anchors `[..., scales, anchors]` of cells `[..., scales, (column, row)]`."""
        per_cell = self.anchors.shape[1]
        rows, columns = np.array(self.cells, np.int32).T
        first = np.cumsum(rows * columns, dtype=np.int32) - rows * columns
        number = first + cell[..., 1] * columns + cell[..., 0]
        return number[..., None] * per_cell + jnp.arange(per_cell)


def _initial_anchors(noise: Array, sizes: Array, weights: Array) -> Array:
    """Seeds k-means as k-means++ does: from the shapes that earlier seeds fit worst.

    Each row of Gumbel `noise` makes one draw.
    """

    def draw(distance: Array, noise: Array) -> tuple[Array, Array]:
        seed = sizes[(jnp.log(weights * (distance**2 + 1e-9)) + noise).argmax()]
        return jnp.minimum(distance, 1 - shape_iou(sizes, seed[None])[:, 0]), seed

    return jax.lax.scan(draw, jnp.ones_like(weights), noise)[1]


def _kmeans(noise: Array, sizes: Array, weights: Array) -> tuple[Array, Array]:
    def recentre(_: int | Array, anchors: Array) -> Array:
        nearest = shape_iou(sizes, anchors).argmax(axis=1)
        sums = jax.ops.segment_sum(weighted, nearest, len(anchors))
        total, mass = sums[:, :2], sums[:, 2:]
        return jnp.where(mass > 0, jnp.exp(total / jnp.where(mass > 0, mass, 1)), anchors)

    weighted = weights[:, None] * jnp.pad(jnp.log(sizes), ((0, 0), (0, 1)), constant_values=1)
    anchors = jax.lax.fori_loop(0, 30, recentre, _initial_anchors(noise, sizes, weights))
    return anchors, (weights * shape_iou(sizes, anchors).max(axis=1)).sum()


@partial(jax.jit, static_argnames="count")
def fit_anchors(
    key: PRNGKeyArray,
    sizes: Real[Array, "*batch n 2"],
    weights: Real[Array, "*batch n"] | None = None,
    *,
    count: int,
) -> Float[Array, "*batch count 2"]:
    """Fits anchors to boxes of the given (width, height), and sorts them by rising area.

    This is k-means with 1 - IoU as the distance (Redmon and Farhadi, 2017), the best of four
    starts. Flat boxes, and so padding, are left out.

    >>> sizes = jnp.array([[10, 20], [10, 20], [80, 40]])
    >>> fit_anchors(jax.random.key(0), sizes, count=2).round().tolist()
    [[10.0, 20.0], [80.0, 40.0]]
    """

    def fit(sizes: Array, weights: Array) -> Array:
        # One draw serves all starts, since each use of a key compiles the generator again.
        starts = jax.random.gumbel(key, (4, count, len(sizes)), jnp.float32)
        tries, fits = jax.vmap(lambda noise: _kmeans(noise, sizes, weights))(starts)
        anchors = tries[fits.argmax()]
        return anchors[anchors.prod(axis=1).argsort()]

    if sizes.shape[-2] == 0:
        raise UserError("there are no boxes to fit anchors to")
    real = (sizes > 0).all(axis=-1)
    weights = jnp.where(real, jnp.float32(1 if weights is None else weights), 0)
    sizes = jnp.where(real[..., None], sizes.astype(jnp.float32), 1)
    return map_leading_axes(fit, sizes.shape[:-2], sizes, weights)
