"""Grid targets and their decoding.

Every slot has one row `[pc, bx, by, bh, bw, classes...]`. `bx` and `by` are the object's midpoint,
in cells from the corner of the slot's cell. `bh` and `bw` are its height and width in cells.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Integer, Real

from jaxvision.ops.anchors import AnchorGrid
from jaxvision.ops.assignment import assign_best_anchor, count_unplaced
from jaxvision.ops.boxes import convert_boxes


@jax.jit
def boxes_in_cells(rows: Real[Array, "*batch row"]) -> Float[Array, "*batch 4"]:
    """The `xyxy` box of each row, in cells from the corner of its own cell."""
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
    """The target row of every slot under an assignment; all zeros for background."""
    if labels.shape[-1] == 0:
        return jnp.zeros((*owners.shape, 5 + num_classes))
    slots = grid.slots()
    owned = jnp.take_along_axis(convert_boxes(boxes, "xyxy", "cxcywh"), owners[..., None], axis=-2)
    centre = owned[..., :2] / slots.cell_size - slots.cell
    size = owned[..., 2:] / slots.cell_size
    classes = jax.nn.one_hot(jnp.take_along_axis(labels, owners, axis=-1), num_classes)
    rows = jnp.concatenate([jnp.ones_like(size[..., :1]), centre, size[..., ::-1], classes], -1)
    return jnp.where(owners[..., None] >= 0, rows, 0)


@jax.jit
def decode_slots(
    grid: AnchorGrid, rows: Real[Array, "*batch slots row"]
) -> tuple[
    Float[Array, "*batch slots 4"], Float[Array, "*batch slots"], Int[Array, "*batch slots"]
]:
    """Each slot's `xyxy` box in pixels, its score (pc times its best class) and that class."""
    slots, rows = grid.slots(), rows.astype(jnp.float32)
    boxes = (boxes_in_cells(rows) + jnp.tile(slots.cell, 2)) * jnp.tile(slots.cell_size, 2)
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
    """The textbook target `[S, S, A, 5 + C]`, and the number of objects that found no place.

    `anchors` are (width, height) in pixels, and `image_size` is (height, width).

    >>> box, label, anchor = jnp.array([[8, 32, 40, 48]]), jnp.array([1]), jnp.array([[32, 32]])
    >>> target, unplaced = encode_grid(
    ...     box, label, anchor, image_size=(96, 96), grid_size=3, num_classes=2
    ... )
    >>> target[1, 0, 0].tolist(), int(unplaced)
    ([1.0, 0.75, 0.25, 0.5, 1.0, 0.0, 1.0], 0)
    """
    grid = AnchorGrid(anchors[None], image_size, ((grid_size, grid_size),))
    owners = assign_best_anchor(grid, boxes, labels)
    rows = encode_slots(grid, boxes, labels, owners, num_classes=num_classes)
    shape = (*labels.shape[:-1], grid_size, grid_size, len(anchors), 5 + num_classes)
    return rows.reshape(shape), count_unplaced(owners, labels)


@partial(jax.jit, static_argnames="image_size")
def decode_grid(
    target: Real[Array, "*batch rows columns a row"], *, image_size: tuple[int, int]
) -> tuple[
    Float[Array, "*batch slots 4"], Float[Array, "*batch slots"], Int[Array, "*batch slots"]
]:
    """The inverse of `encode_grid`: boxes, scores and labels of all slots, ready for `nms`."""
    *batch, rows, columns, anchors, width = target.shape
    # Rows hold sizes in cells, so the anchors' own shapes play no part.
    grid = AnchorGrid(jnp.ones((1, anchors, 2)), image_size, ((rows, columns),))
    return decode_slots(grid, target.reshape(*batch, grid.num_slots, width))
