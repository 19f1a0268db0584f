"""Exact greedy non-maximum suppression, Soft-NMS and box voting.

`nms` never sorts and holds no N x N matrix. Each round takes a tile of the best remaining boxes,
runs NMS within the tile, and lets only its survivors suppress the rest.
"""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Integer, Real, ScalarLike

from jaxvision import backend
from jaxvision.errors import UserError
from jaxvision.ops.batching import map_in_chunks, map_leading_axes
from jaxvision.ops.boxes import Columns, to_columns
from jaxvision.ops.iou import box_iou, column_iou

_DISCARDED = -jnp.inf
# A CPU pays for every pair that it compares, an accelerator for every turn of a loop.
_CPU_TILE, _ACCELERATOR_TILE = 32, 1024
_CPU_SUPPRESSORS = 4
"""How many of a tile's survivors meet all other boxes at a time. In a crowd, few survive."""
_VOTES_AT_ONCE = 100


class _Boxes(NamedTuple):
    columns: Columns
    labels: Array | None

    def take(self, indices: Array) -> "_Boxes":
        return jax.tree.map(lambda x: x[indices], self)

    def overlap(self, others: "_Boxes") -> Array:
        """Returns the IoU with boxes that broadcast against these, or -1 where labels differ."""
        iou = column_iou(self.columns, others.columns)
        return iou if self.labels is None else jnp.where(self.labels == others.labels, iou, -1)


def _candidate_scores(
    boxes: Array, scores: Array, labels: Array | None, threshold: ScalarLike
) -> Array:
    chex.assert_shape(boxes, (*scores.shape, 4))
    scores = scores.astype(jnp.float32)
    valid = (scores > threshold) & jnp.isfinite(boxes).all(axis=-1)
    if labels is not None:
        valid &= labels >= 0
    # top_k ranks -0.0 below 0.0, but they tie.
    return jnp.where(valid, jnp.where(scores == 0, 0, scores), _DISCARDED)


def _nms_within_tile(tile: _Boxes, remaining: Array, threshold: ScalarLike) -> Array:
    """Marks the boxes of a tile, sorted by falling score, that greedy NMS keeps.

    A box is kept if no kept box before it overlaps it. Iterating that rule fixes at least one more
    box each time, and in practice all of them within a few turns.
    """
    rank = jnp.arange(len(remaining))
    suppresses = (tile.take(rank[:, None]).overlap(tile) >= threshold) & (rank[:, None] < rank)

    def refine(state: tuple[Array, Array]) -> tuple[Array, Array]:
        kept, _ = state
        return remaining & ~(suppresses & kept[:, None]).any(axis=0), kept

    start = (remaining, jnp.zeros_like(remaining))
    return lax.while_loop(lambda state: (state[0] != state[1]).any(), refine, start)[0]


def _nms_one_image(
    boxes: _Boxes, scores: Array, *, max_output: int, threshold: ScalarLike, tile: int, group: int
) -> Array:
    def suppress(survivors: Array, turn: ScalarLike, scores: Array) -> Array:
        suppressors = boxes.take(lax.dynamic_slice_in_dim(survivors, turn * group, group)[:, None])
        return jnp.where(suppressors.overlap(boxes).max(axis=0) >= threshold, _DISCARDED, scores)

    def take_tile(state: tuple) -> tuple:
        scores, kept, count, _ = state
        best_scores, best = lax.top_k(scores, tile)
        remaining = best_scores > _DISCARDED
        survives = _nms_within_tile(boxes.take(best), remaining, threshold)
        new = survives.sum(dtype=jnp.int32)
        places = jnp.where(survives, jnp.cumsum(survives, dtype=jnp.int32) - 1, tile)
        survivors = jnp.full(tile, -1, jnp.int32).at[places].set(best, mode="drop")
        kept = lax.dynamic_update_slice(kept, survivors, (count,))
        unfinished = remaining[-1] & (count + new < max_output)
        scores = scores.at[best].set(_DISCARDED)
        # Padding repeats the first survivor, which suppresses nothing new.
        survivors = jnp.where(survivors < 0, survivors[0], survivors)
        turns = jnp.where(unfinished, (new + group - 1) // group, 0)
        scores = lax.fori_loop(0, turns, partial(suppress, survivors), scores)
        return scores, kept, count + new, unfinished

    start = (scores, jnp.full(max_output + tile, -1, jnp.int32), jnp.int32(0), jnp.bool(True))
    return lax.while_loop(lambda state: state[-1], take_tile, start)[1][:max_output]


@partial(jax.jit, static_argnames="max_output")
def nms(
    boxes: Real[Array, "*batch n 4"],
    scores: Real[Array, "*batch n"],
    labels: Integer[Array, "*batch n"] | None = None,
    *,
    max_output: int,
    iou_threshold: ScalarLike = 0.5,
    score_threshold: ScalarLike = -jnp.inf,
) -> Int[Array, "*batch max_output"]:
    """Returns the indices that greedy NMS keeps, by falling score and padded with -1.

    A box is kept if its score is above `score_threshold` and no kept box of its label overlaps it
    by `iou_threshold` or more. The lowest index wins a tie. A box with label -1, a NaN score or a
    coordinate that is not finite is never kept and suppresses nothing.

    >>> boxes = jnp.array([[0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10]])
    >>> nms(boxes, jnp.array([0.9, 0.8, 0.7]), max_output=3).tolist()
    [0, 2, -1]
    """
    *batch, count = scores.shape
    if count == 0:
        return jnp.full((*batch, max_output), -1, jnp.int32)
    boxes, scores, iou_threshold = lax.stop_gradient((boxes, scores, iou_threshold))
    scores = _candidate_scores(boxes, scores, labels, score_threshold)
    if onnx := backend.onnx_operators.value:
        return onnx.nms(boxes, scores, labels, max_output, iou_threshold)
    serial = backend.tuned_for_cpu()
    tile = min(_CPU_TILE if serial else _ACCELERATOR_TILE, count)
    group = min(_CPU_SUPPRESSORS, tile) if serial else tile
    one_image = partial(
        _nms_one_image, max_output=max_output, threshold=iou_threshold, tile=tile, group=group
    )
    candidates = _Boxes(to_columns(boxes), labels)
    return map_leading_axes(one_image, tuple(batch), candidates, scores, in_turn=serial)


@partial(jax.jit, static_argnames=("max_output", "method"))
def soft_nms(
    boxes: Real[Array, "*batch n 4"],
    scores: Real[Array, "*batch n"],
    labels: Integer[Array, "*batch n"] | None = None,
    *,
    max_output: int,
    method: str = "gaussian",
    sigma: ScalarLike = 0.5,
    iou_threshold: ScalarLike = 0.3,
    score_threshold: ScalarLike = 0.001,
) -> tuple[Int[Array, "*batch max_output"], Float[Array, "*batch max_output"]]:
    """Runs Soft-NMS (Bodla et al., 2017), in which a kept box lowers its neighbours' scores.

    "gaussian" multiplies them by exp(-IoU^2 / sigma), and "linear" by 1 - IoU where the IoU is at
    least `iou_threshold`. Returns the indices by falling score, padded with -1, and their lowered
    scores, padded with 0. Scores must not be negative.

    >>> boxes = jnp.array([[0, 0, 10, 10], [0, 0, 10, 5]])
    >>> soft_nms(boxes, jnp.array([1.0, 0.5]), max_output=2, method="linear")[1].tolist()
    [1.0, 0.25]
    """
    if method not in ("gaussian", "linear"):
        raise UserError(f"unknown Soft-NMS method {method!r}: use gaussian or linear")
    *batch, count = scores.shape
    if count == 0:
        nothing = jnp.full((*batch, max_output), -1, jnp.int32)
        return nothing, jnp.zeros_like(nothing, jnp.float32)

    def decay(iou: Array) -> Array:
        if method == "gaussian":
            return jnp.exp(-(iou**2) / jnp.float32(sigma))
        return jnp.where(iou >= iou_threshold, 1 - iou, 1)

    def one_image(boxes: _Boxes, scores: Array) -> tuple[Array, Array]:
        def keep_best(scores: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            best = jnp.argmax(scores).astype(jnp.int32)
            found = scores[best] > score_threshold
            remaining = scores > _DISCARDED
            factor = decay(jnp.maximum(boxes.take(best).overlap(boxes), 0))
            lowered = jnp.where(remaining, jnp.where(remaining, scores, 0) * factor, _DISCARDED)
            result = jnp.where(found, best, -1), jnp.where(found, scores[best], 0)
            return lowered.at[best].set(_DISCARDED), result

        return lax.scan(keep_best, scores, length=max_output)[1]

    scores = _candidate_scores(boxes, scores, labels, score_threshold)
    candidates = _Boxes(to_columns(jnp.nan_to_num(boxes, posinf=0, neginf=0)), labels)
    return map_leading_axes(one_image, tuple(batch), candidates, scores)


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
