"""YOLO's targets: assigning objects to the anchors of a grid, and encoding and decoding them.

Every anchor, or *slot*, has one row `[objectness, bx, by, bh, bw, classes...]`. `bx` and `by` are
the object's centre, in cells from the corner of the anchor's cell. `bh` and `bw` are its height
and width in cells.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Integer, Real

from jaxvision.ops.anchors import AnchorGrid
from jaxvision.ops.batching import map_leading_axes
from jaxvision.ops.boxes import box_sizes, convert_boxes
from jaxvision.ops.iou import shape_iou
from jaxvision.ops.matching import one_hot

_NEIGHBOURS = np.array(list(itertools.product((0, -1, 1), repeat=2)), np.int32)
_MIN_SHAPE_IOU = 0.4
"""The IoU of shapes from which an anchor is worth training on an object."""
_CENTRE_RADIUS = 0.3
"""How far a cell's centre may lie from an object's, as a share of the object's size."""
_MIN_RADIUS = 0.9
"""The same in cells, for small objects, which look alike from both sides of a cell's border."""
_INDEX_BITS = 22


def _centres(grid: AnchorGrid, boxes: Array) -> tuple[Array, Array]:
    """Returns each box's centre in cells at every scale, and the cell that holds it."""
    boxes = boxes.astype(jnp.float32)
    centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2 / grid.cell_sizes
    last_cell = np.array(grid.cells, np.int32)[:, ::-1] - 1
    return centres, jnp.clip(jnp.floor(centres).astype(jnp.int32), 0, last_cell)


def _anchor_ious(grid: AnchorGrid, boxes: Array) -> Array:
    return shape_iou(box_sizes(boxes), jnp.asarray(grid.anchors).reshape(-1, 2))


def _best_anchor_one_image(grid: AnchorGrid, boxes: Array, labels: Array) -> Array:
    ious = _anchor_ious(grid, boxes)
    anchors = grid.slot_numbers(_centres(grid, boxes)[1]).reshape(ious.shape)

    def assign(matches: Array, item: tuple[Array, ...]) -> tuple[Array, None]:
        index, label, anchors, ious = item
        free = matches[anchors] < 0
        best = anchors[jnp.where(free, ious, -1).argmax()]
        match = jnp.where((label >= 0) & free.any(), index, matches[best])
        return matches.at[best].set(match), None

    items = (jnp.arange(len(labels), dtype=jnp.int32), labels, anchors, ious)
    return jax.lax.scan(assign, jnp.full(grid.num_slots, -1, jnp.int32), items)[0]


@jax.jit
def assign_best_anchor(
    grid: AnchorGrid, boxes: Real[Array, "*batch m 4"], labels: Integer[Array, "*batch m"]
) -> Int[Array, "*batch slots"]:
    """Assigns each object, as YOLOv2 does, to the anchor of highest IoU in its centre's cell.

    If that anchor is taken, the object gets the next best free one of its cell. The result is each
    anchor's matched ground-truth index, or -1 for background.
    """
    return map_leading_axes(
        lambda *image: _best_anchor_one_image(grid, *image), labels.shape[:-1], boxes, labels
    )


def _nearby_matches(grid: AnchorGrid, boxes: Array) -> tuple[Array, Array]:
    """Lists the anchors `[objects, neighbours, scales, shapes]` near each object.

    It also returns the quality of each match, which is 0 where there is none.
    """
    centres, own_cell = _centres(grid, boxes)
    cells = own_cell[:, None] + _NEIGHBOURS[:, None]
    on_grid = ((cells >= 0) & (cells < np.array(grid.cells, np.int32)[:, ::-1])).all(axis=-1)
    apart = jnp.abs(cells.astype(jnp.float32) + 0.5 - centres[:, None])
    sizes = box_sizes(boxes)[:, None, None] / grid.cell_sizes
    offset = (apart / jnp.maximum(_CENTRE_RADIUS * sizes, _MIN_RADIUS)).max(axis=-1)
    is_own = (_NEIGHBOURS == 0).all(axis=1)[:, None]
    near = (is_own | (on_grid & (offset < 1)))[..., None]

    ious = _anchor_ious(grid, boxes).reshape(len(boxes), 1, *grid.anchors.shape[:2])
    is_best = ious == ious.max(axis=(2, 3), keepdims=True)
    eligible = near & (is_best | (ious > _MIN_SHAPE_IOU))
    quality = jnp.where(eligible, ious / (1 + offset[..., None]), 0)
    # The best anchor of an object's own cell outranks any other match, so small objects keep one.
    return grid.slot_numbers(cells), jnp.where(is_own[..., None] & is_best, 1 + quality, quality)


def _nearby_one_image(grid: AnchorGrid, boxes: Array, labels: Array) -> Array:
    anchors, quality = _nearby_matches(grid, boxes)
    valid = (quality > 0) & (labels >= 0)[:, None, None, None]
    # One integer holds the quality above the object's index, so one scatter finds each best match.
    indices = jnp.arange(len(labels), dtype=jnp.int32)[:, None, None, None]
    ranks = jnp.where(valid, ((quality * 255).astype(jnp.int32) << _INDEX_BITS) + indices, -1)
    best = jnp.full(grid.num_slots, -1, jnp.int32).at[anchors].max(ranks)
    return jnp.where(best >= 0, best % (1 << _INDEX_BITS), -1)


@jax.jit
def assign_nearby(
    grid: AnchorGrid, boxes: Real[Array, "*batch m 4"], labels: Integer[Array, "*batch m"]
) -> Int[Array, "*batch slots"]:
    """Assigns each object to every well-fitting anchor of up to 3 x 3 cells around its centre.

    A contested anchor goes to the object that fits it better and lies nearer. The result is each
    anchor's matched ground-truth index, or -1 for background.
    """
    return map_leading_axes(
        lambda *image: _nearby_one_image(grid, *image), labels.shape[:-1], boxes, labels
    )


@jax.jit
def count_unplaced(
    owners: Integer[Array, "*batch slots"], labels: Integer[Array, "*batch m"]
) -> Int[Array, "*batch"]:
    """Counts the objects that no anchor is matched to. `owners` is an assignment's result."""

    def count(matches: Array, labels: Array) -> Array:
        # Background's -1 lands in the extra last entry.
        matched = jnp.zeros(len(labels) + 1, bool).at[matches].set(True)[:-1]
        return ((labels >= 0) & ~matched).sum(dtype=jnp.int32)

    return map_leading_axes(count, labels.shape[:-1], owners, labels)


@jax.jit
def boxes_in_cells(rows: Real[Array, "*batch row"]) -> Float[Array, "*batch 4"]:
    """Returns the `xyxy` box of each row, in cells from the corner of its own cell."""
    centre, size = rows[..., 1:3], rows[..., 3:5][..., ::-1]
    return convert_boxes(jnp.concatenate([centre, size], axis=-1), "cxcywh", "xyxy")


@partial(jax.jit, static_argnames="num_classes")
def encode_slots(
    grid: AnchorGrid,
    boxes: Real[Array, "*batch m 4"],
    labels: Integer[Array, "*batch m"],
    owners: Integer[Array, "*batch slots"],
    *,
    num_classes: int,
) -> Float[Array, "*batch slots row"]:
    """Encodes every anchor's target row, which is all zeros for background.

    `owners` holds each anchor's matched ground-truth index, as `assign_nearby` gives it. A label
    of `num_classes` or more gives NaN.
    """
    if labels.shape[-1] == 0:
        return jnp.zeros((*owners.shape, 5 + num_classes), jnp.float32)
    anchors, boxes = grid.slots(), convert_boxes(boxes, "xyxy", "cxcywh")
    matched = jnp.take_along_axis(boxes, owners[..., None], axis=-2)
    centre = matched[..., :2] / anchors.cell_size - anchors.cell
    size = matched[..., 2:] / anchors.cell_size
    classes = one_hot(jnp.take_along_axis(labels, owners, axis=-1), num_classes)
    rows = jnp.concatenate([jnp.ones_like(size[..., :1]), centre, size[..., ::-1], classes], -1)
    return jnp.where(owners[..., None] >= 0, rows, 0)


@jax.jit
def decode_slots(
    grid: AnchorGrid, rows: Real[Array, "*batch slots row"]
) -> tuple[
    Float[Array, "*batch slots 4"], Float[Array, "*batch slots"], Int[Array, "*batch slots"]
]:
    """Decodes each anchor's row into an `xyxy` box in pixels, a score and a class.

    The score is the objectness times the probability of that class, which is the likeliest.
    """
    anchors, rows = grid.slots(), rows.astype(jnp.float32)
    boxes = (boxes_in_cells(rows) + jnp.tile(anchors.cell, 2)) * jnp.tile(anchors.cell_size, 2)
    classes = rows[..., 5:]
    return boxes, rows[..., 0] * classes.max(axis=-1), classes.argmax(axis=-1)


@partial(jax.jit, static_argnames=("image_size", "grid_size", "num_classes"))
def encode_grid(
    boxes: Real[Array, "*batch m 4"],
    labels: Integer[Array, "*batch m"],
    anchors: Real[Array, "a 2"],
    *,
    image_size: tuple[int, int],
    grid_size: int,
    num_classes: int,
) -> tuple[Float[Array, "*batch s s a row"], Int[Array, "*batch"]]:
    """Encodes YOLO's target `[S, S, A, 5 + C]`, and counts the objects that got no anchor.

    `anchors` are (width, height) in pixels, and `image_size` is (height, width).

    >>> box, label, anchor = jnp.array([[8, 32, 40, 48]]), jnp.array([1]), jnp.array([[32, 32]])
    >>> target, unplaced = encode_grid(
    ...     box, label, anchor, image_size=(96, 96), grid_size=3, num_classes=2
    ... )
    >>> target[1, 0, 0].tolist(), int(unplaced)
    ([1.0, 0.75, 0.25, 0.5, 1.0, 0.0, 1.0], 0)
    """
    grid = AnchorGrid(anchors[None], image_size, ((grid_size, grid_size),))
    matches = assign_best_anchor(grid, boxes, labels)
    rows = encode_slots(grid, boxes, labels, matches, num_classes=num_classes)
    shape = (*labels.shape[:-1], grid_size, grid_size, len(anchors), 5 + num_classes)
    return rows.reshape(shape), count_unplaced(matches, labels)


@partial(jax.jit, static_argnames="image_size")
def decode_grid(
    target: Real[Array, "*batch rows columns a row"], *, image_size: tuple[int, int]
) -> tuple[
    Float[Array, "*batch slots 4"], Float[Array, "*batch slots"], Int[Array, "*batch slots"]
]:
    """Inverts `encode_grid`, giving the boxes, scores and labels of all anchors for `nms`."""
    *batch, rows, columns, anchors, width = target.shape
    # Rows hold sizes in cells, so the anchors' own shapes play no part.
    grid = AnchorGrid(jnp.ones((1, anchors, 2)), image_size, ((rows, columns),))
    return decode_slots(grid, target.reshape(*batch, grid.num_slots, width))
