"""RoIAlign (He et al., 2017), on one feature map or on a pyramid of them.

All maps become one table with a row of channels for each cell. A bin is then a weighted sum of a
few whole rows, which XLA fuses into one vectorised loop, and a box reads only its own level.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Real, ScalarLike

from jaxvision import backend
from jaxvision.errors import UserError
from jaxvision.ops.boxes import box_area
from jaxvision.ops.linear import linear_map

_CPU_CHUNK = 4
"""Boxes in one turn of a loop: few enough that their samples stay in the processor's cache."""


class _Regions(NamedTuple):
    """A row for each box, in cells of its own map. Pairs are (x, y)."""

    corner: Array
    bin_size: Array
    samples: Array
    """How many samples a bin has across and down."""
    map_size: Array
    first_row: Array
    """Where its map starts in the table."""


class _Layout(NamedTuple):
    bins: int
    sampling_ratio: int
    table_rows: int
    chunk: int
    """How many boxes one turn of a loop takes."""

    @property
    def block(self) -> int:
        """A bin's samples are read in squares of this side."""
        return 1 if self.sampling_ratio == 1 else 2


def _axis_taps(layout: _Layout, regions: _Regions, axis: int, turn: Any) -> tuple[Array, Array]:
    """Returns the cells and weights `[boxes, bins, taps]` of a block of samples on one axis."""
    corner, bin_size, count, size = (field[:, axis, None, None] for field in regions[:4])
    sample = (turn * layout.block + jnp.arange(layout.block)).astype(jnp.float32)
    bins = jnp.arange(layout.bins, dtype=jnp.float32)[:, None]
    place = corner + bins * bin_size + (sample + 0.5) * bin_size / count
    counts = (sample < count) & (place >= -1) & (place <= size)
    place = jnp.clip(jnp.where(counts, place, 0), 0, size - 1)
    low, weight = jnp.floor(place), jnp.where(counts, 1 / count, 0)
    cells = jnp.concatenate([low, jnp.minimum(low + 1, size - 1)], axis=-1)
    weights = jnp.concatenate([(1 - place + low) * weight, (place - low) * weight], axis=-1)
    return cells.astype(jnp.int32), weights


def _taps(layout: _Layout, regions: _Regions, across: Any, down: Any) -> tuple[Array, Array]:
    """Returns the table's rows and their bilinear weights, `[boxes, bins * bins, taps]`."""
    x, x_weights = _axis_taps(layout, regions, 0, across)
    y, y_weights = _axis_taps(layout, regions, 1, down)
    y = regions.first_row[:, None, None] + y * regions.map_size[:, :1, None].astype(jnp.int32)
    rows = y[:, :, None, :, None] + x[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    shape = len(rows), layout.bins**2, -1
    return rows.reshape(shape), weights.reshape(shape)


def _over_samples(layout: _Layout, regions: _Regions, add: Any, total: Array) -> Array:
    """Folds `add(total, rows, weights)` over the blocks of samples."""
    if layout.sampling_ratio in (1, 2):
        return add(total, *_taps(layout, regions, 0, 0))
    across, down = jnp.ceil(regions.samples.max(axis=0) / layout.block).astype(jnp.int32)

    def turn(index: int | Array, total: Array) -> Array:
        return add(total, *_taps(layout, regions, index % across, index // across))

    return lax.fori_loop(0, across * down, turn, total)


def _in_chunks(tree: Any, size: int) -> Any:
    """Splits the first axis in two. Zeros fill the last chunk: a box without samples adds 0."""

    def split(x: Array) -> Array:
        x = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1))
        return x.reshape(-1, size, *x.shape[1:])

    return jax.tree.map(split, tree)


def _gather(layout: _Layout, table: Array, regions: _Regions) -> Array:
    """Pools the table's rows into `[boxes, bins * bins, channels]`."""

    def add(total: Array, rows: Array, weights: Array) -> Array:
        for row, weight in zip(*(jnp.unstack(x, axis=-1) for x in (rows, weights)), strict=True):
            total += table.at[row].get(mode="clip") * weight[..., None]
        return total

    def pool_chunk(regions: _Regions) -> Array:
        total = jnp.zeros((len(regions.corner), *shape), jnp.float32)
        return _over_samples(layout, regions, add, total)

    count, shape = len(regions.corner), (layout.bins**2, table.shape[-1])
    # With a free number of samples, one large box should hold up only its own chunk.
    chunks = _in_chunks(regions, count if layout.sampling_ratio > 0 else layout.chunk)
    return lax.map(pool_chunk, chunks).reshape(-1, *shape)[:count]


def _scatter(layout: _Layout, cotangent: Array, regions: _Regions) -> Array:
    """Transposes `_gather`, with one scatter of whole rows for each chunk."""

    def scatter_chunk(table: Array, chunk: tuple[_Regions, Array]) -> tuple[Array, None]:
        def add(table: Array, rows: Array, weights: Array) -> Array:
            return table.at[rows].add(weights[..., None] * chunk[1][:, :, None], mode="clip")

        return _over_samples(layout, chunk[0], add, table), None

    table = jnp.zeros((layout.table_rows, cotangent.shape[-1]), jnp.float32)
    return lax.scan(scatter_chunk, table, _in_chunks((regions, cotangent), layout.chunk))[0]


def _bins(
    corners: Array, bins: int, sampling_ratio: int, aligned: bool
) -> tuple[Array, Array, Array]:
    """Returns each box's corner, bin size and samples per bin, for boxes given in cells."""
    size = corners[:, 2:] - corners[:, :2]
    bin_size = (size if aligned else jnp.maximum(size, 1)) / bins
    free = jnp.where(jnp.isfinite(bin_size) & (bin_size > 0), jnp.ceil(bin_size), 0)
    samples = jnp.full_like(free, sampling_ratio) if sampling_ratio > 0 else free
    return corners[:, :2] - 0.5 * aligned, bin_size, samples


def _align(
    maps: Sequence[Array], cells: Array, level: Array, bins: int, sampling_ratio: int, aligned: bool
) -> Array:
    """Pools each box, given in `cells` of its own map, from `maps[level]`."""
    *batch, count, _ = cells.shape
    for features in maps:
        chex.assert_shape(features, (*batch, None, None, maps[0].shape[-1]))
    dtype = maps[0].dtype if jnp.issubdtype(maps[0].dtype, jnp.floating) else jnp.float32
    shape, images = (*batch, count, bins, bins, maps[0].shape[-1]), math.prod(batch)
    if math.prod(shape) == 0:
        return jnp.zeros(shape, dtype)
    if onnx := backend.onnx_operators.value:
        return onnx.roi_align(maps, cells, level, bins, sampling_ratio, aligned).astype(dtype)
    table = jnp.concatenate([x.reshape(-1, shape[-1]) for x in maps]).astype(jnp.float32)
    sizes = np.array([(x.shape[-2], x.shape[-3]) for x in maps])
    areas, level = sizes.prod(axis=1), level.ravel()
    first_rows = images * (areas.cumsum() - areas) + np.arange(images)[:, None] * areas
    regions = _Regions(
        *_bins(lax.stop_gradient(cells).reshape(-1, 4), bins, sampling_ratio, aligned),
        map_size=jnp.asarray(sizes, jnp.float32)[level],
        first_row=jnp.asarray(first_rows, jnp.int32)[np.arange(images).repeat(count), level],
    )
    chunk = _CPU_CHUNK if backend.tuned_for_cpu() else len(level)
    layout = _Layout(bins, sampling_ratio, len(table), chunk)
    pooled = linear_map(partial(_gather, layout), partial(_scatter, layout), table, regions)
    return pooled.reshape(shape).astype(dtype)


@partial(jax.jit, static_argnames=("output_size", "sampling_ratio", "aligned"))
def roi_align(
    features: Real[Array, "*batch height width channels"],
    boxes: Real[Array, "*batch n 4"],
    *,
    output_size: int,
    spatial_scale: ScalarLike = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Float[Array, "*batch n size size channels"]:
    """Pools each `xyxy` box into `output_size` x `output_size` bins, as torchvision does.

    A bin is the mean of `sampling_ratio` x `sampling_ratio` bilinear samples, or with -1 of about
    one for each cell that it covers. Samples more than a cell outside the map are 0. Boxes are
    multiplied by `spatial_scale`, and get no gradient. With `aligned`, cell i spans i to i + 1,
    as a pixel does, which suits cutting crops from an image. Without, its centre lies at i.

    >>> ramp = jnp.arange(16.0).reshape(4, 4, 1)
    >>> roi_align(ramp, jnp.array([[0, 0, 4, 4]]), output_size=2, aligned=True)[0, ..., 0].tolist()
    [[2.5, 4.5], [10.5, 12.5]]
    """
    cells = boxes.astype(jnp.float32) * jnp.float32(spatial_scale)
    level = jnp.zeros(boxes.shape[:-1], int)
    return _align([features], cells, level, output_size, sampling_ratio, aligned)


@partial(jax.jit, static_argnames=("strides", "output_size", "sampling_ratio", "aligned"))
def pyramid_roi_align(
    maps: Sequence[Array],
    boxes: Real[Array, "*batch n 4"],
    *,
    strides: tuple[int, ...],
    output_size: int,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Float[Array, "*batch n size size channels"]:
    """Pools boxes from FPN maps at rising `strides`, as torchvision's `MultiScaleRoIAlign`.

    A box reads the coarsest map on which it spans 14 cells or more, else the finest. So one of
    224 x 224 pixels reads stride 16 (Lin et al., 2017).
    """
    if len(maps) != len(strides):
        raise UserError(f"there are {len(maps)} feature maps but {len(strides)} strides")
    steps = jnp.array(strides, jnp.float32)
    level = (box_area(boxes)[..., None] >= (14 * steps[1:]) ** 2).sum(axis=-1)
    cells = boxes.astype(jnp.float32) / steps[level][..., None]
    return _align(maps, cells, level, output_size, sampling_ratio, aligned)
