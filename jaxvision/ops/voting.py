"""Box voting: moving a detection to the weighted mean of the boxes around it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer, Real, ScalarLike

from jaxvision.ops.batching import map_in_chunks, map_leading_axes
from jaxvision.ops.iou import box_iou

_VOTES_AT_ONCE = 100


@jax.jit
def vote_boxes(
    boxes: Real[Array, "*batch n 4"],
    weights: Real[Array, "*batch n"],
    labels: Integer[Array, "*batch n"],
    kept: Integer[Array, "*batch k"],
    *,
    iou_threshold: ScalarLike = 0.5,
) -> Float[Array, "*batch k 4"]:
    """Refines the boxes that `nms` kept by box voting (Gidaris and Komodakis, 2015).

    Each index in `kept` gives the weighted mean of the boxes of its label that overlap it by
    `iou_threshold` or more. An index past the last box gives NaN.

    >>> boxes = jnp.array([[0, 0, 10, 10], [2, 0, 12, 10], [8, 0, 18, 10]])
    >>> vote_boxes(boxes, jnp.array([3, 1, 1]), jnp.zeros(3, int), jnp.array([0])).tolist()
    [[0.5, 0.0, 10.5, 10.0]]
    """

    def one_image(boxes: Array, weights: Array, labels: Array, kept: Array) -> Array:
        def vote(chosen: tuple[Array, Array]) -> Array:
            box, label = chosen
            near = box_iou(box[None], boxes)[0] >= iou_threshold
            votes = jnp.where(near & (labels == label), weights, 0)
            total, mass = jnp.matmul(votes, boxes, precision="highest"), votes.sum()
            return jnp.where(mass > 0, total / jnp.where(mass > 0, mass, 1), box)

        voted = map_in_chunks(vote, (boxes[kept], labels[kept]), min(_VOTES_AT_ONCE, len(kept)))
        return jnp.where(kept[:, None] < len(boxes), voted, jnp.nan)

    arrays = boxes.astype(jnp.float32), weights.astype(jnp.float32), labels, kept
    return map_leading_axes(one_image, kept.shape[:-1], *arrays, in_turn=True)
