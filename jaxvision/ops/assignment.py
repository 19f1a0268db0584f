"""Which object each slot of an anchor grid is to predict.

An assignment gives `owners`: for each slot the index of its object, or -1 for background.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Integer, Real

from jaxvision.ops.anchors import AnchorGrid
from jaxvision.ops.batching import map_leading_axes
from jaxvision.ops.boxes import box_sizes
from jaxvision.ops.iou import shape_iou

_NEIGHBOURS = np.array(list(itertools.product((0, -1, 1), repeat=2)), np.int32)
_GOOD_FIT = 0.4
"""The IoU of shapes from which an anchor is worth training on an object."""
_CORE = 0.3
"""How far a cell's centre may lie from an object's, as a share of the object's size."""
_MIN_RADIUS = 0.9
"""The same in cells, for small objects, which look alike from both sides of a cell's border."""


def _midpoints(grid: AnchorGrid, boxes: Array) -> tuple[Array, Array]:
    """Each box's midpoint in cells at every scale, and the cell that holds it."""
    boxes = boxes.astype(jnp.float32)
    midpoints = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2 / grid.cell_sizes
    last_cell = np.array(grid.cells, np.int32)[:, ::-1] - 1
    return midpoints, jnp.clip(jnp.floor(midpoints).astype(jnp.int32), 0, last_cell)


def _anchor_fits(grid: AnchorGrid, boxes: Array) -> Array:
    return shape_iou(box_sizes(boxes), grid.anchors.reshape(-1, 2))


def _best_anchor_one_image(grid: AnchorGrid, boxes: Array, labels: Array) -> Array:
    fits = _anchor_fits(grid, boxes)
    slots = grid.slot_numbers(_midpoints(grid, boxes)[1]).reshape(fits.shape)

    def place(owners: Array, item: tuple[Array, ...]) -> tuple[Array, None]:
        index, label, slots, fits = item
        free = owners[slots] < 0
        slot = slots[jnp.where(free, fits, -1).argmax()]
        return owners.at[slot].set(jnp.where((label >= 0) & free.any(), index, owners[slot])), None

    items = (jnp.arange(len(labels), dtype=jnp.int32), labels, slots, fits)
    return jax.lax.scan(place, jnp.full(grid.num_slots, -1, jnp.int32), items)[0]


@jax.jit
def assign_best_anchor(
    grid: AnchorGrid, boxes: Real[Array, "*batch m 4"], labels: Integer[Array, "*batch m"]
) -> Int[Array, "*batch slots"]:
    """The textbook assignment: the cell that holds the midpoint, and the anchor of highest IoU.

    When two objects want one slot, the later takes the next best free anchor of its cell.
    """
    return map_leading_axes(
        lambda *image: _best_anchor_one_image(grid, *image), labels.shape[:-1], boxes, labels
    )


def _nearby_claims(grid: AnchorGrid, boxes: Array) -> tuple[Array, Array]:
    """The slots `[objects, neighbours, scales, anchors]` near each object, and its claim to each.

    A claim of 0 is none.
    """
    midpoints, home = _midpoints(grid, boxes)
    cells = home[:, None] + _NEIGHBOURS[:, None]
    on_grid = ((cells >= 0) & (cells < np.array(grid.cells, np.int32)[:, ::-1])).all(axis=-1)
    apart = jnp.abs(cells.astype(jnp.float32) + 0.5 - midpoints[:, None])
    sizes = box_sizes(boxes)[:, None, None] / grid.cell_sizes
    offset = (apart / jnp.maximum(_CORE * sizes, _MIN_RADIUS)).max(axis=-1)
    is_home = (_NEIGHBOURS == 0).all(axis=1)[:, None]
    near = (is_home | (on_grid & (offset < 1)))[..., None]

    fits = _anchor_fits(grid, boxes).reshape(len(boxes), 1, *grid.anchors.shape[:2])
    is_best = fits == fits.max(axis=(2, 3), keepdims=True)
    claims = jnp.where(near & (is_best | (fits > _GOOD_FIT)), fits / (1 + offset[..., None]), 0)
    # An object's textbook slot outranks any neighbour's claim, so small objects keep a place.
    return grid.slot_numbers(cells), jnp.where(is_home[..., None] & is_best, 1 + claims, claims)


def _nearby_one_image(grid: AnchorGrid, boxes: Array, labels: Array) -> Array:
    slots, claims = _nearby_claims(grid, boxes)
    claimed = (claims > 0) & (labels >= 0)[:, None, None, None]
    # One integer holds the claim above the object's index, so one scatter finds each winner.
    strength = (claims * 255).astype(jnp.int32) << 22
    bids = strength + jnp.arange(len(labels), dtype=jnp.int32)[:, None, None, None]
    winning = jnp.full(grid.num_slots, -1, jnp.int32).at[slots].max(jnp.where(claimed, bids, -1))
    return jnp.where(winning >= 0, winning % (1 << 22), -1)


@jax.jit
def assign_nearby(
    grid: AnchorGrid, boxes: Real[Array, "*batch m 4"], labels: Integer[Array, "*batch m"]
) -> Int[Array, "*batch slots"]:
    """Gives each object every well-fitting anchor of up to 3 x 3 cells around its midpoint.

    A contested slot goes to the object that fits it better and lies nearer.
    """
    return map_leading_axes(
        lambda *image: _nearby_one_image(grid, *image), labels.shape[:-1], boxes, labels
    )


@jax.jit
def count_unplaced(
    owners: Integer[Array, "*batch slots"], labels: Integer[Array, "*batch m"]
) -> Int[Array, "*batch"]:
    """How many objects own no slot."""

    def count(owners: Array, labels: Array) -> Array:
        # Background's -1 lands in the spare last place.
        placed = jnp.zeros(len(labels) + 1, bool).at[owners].set(True)[:-1]
        return ((labels >= 0) & ~placed).sum(dtype=jnp.int32)

    return map_leading_axes(count, labels.shape[:-1], owners, labels)
