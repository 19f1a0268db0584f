"""YOLO's losses, between a network's rows and the targets of `ops.encode_slots`."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxvision import ops
from jaxvision.errors import UserError
from jaxvision.losses.boxes import iou_loss


class YoloTerms(NamedTuple):
    """The weighted parts of the loss. Their sum is the whole."""

    box: Array
    objectness: Array
    classes: Array


def _iou_terms(outputs: Array, targets: Array) -> YoloTerms:
    present, logit = targets[..., 0], outputs[..., 0]
    predicted, true = ops.boxes_in_cells(outputs), ops.boxes_in_cells(targets)
    quality = present * jax.lax.stop_gradient(ops.aligned_iou(predicted, true))
    log_loss = jax.nn.softplus(logit) - quality * logit
    return YoloTerms(
        box=2 * present * iou_loss(predicted, true, kind="giou"),
        objectness=(jax.nn.sigmoid(logit) - quality) ** 2 * log_loss,
        classes=-0.5 * (targets[..., 5:] * jax.nn.log_softmax(outputs[..., 5:])).sum(axis=-1),
    )


def _textbook_terms(outputs: Array, targets: Array) -> YoloTerms:
    def squared_error(a: Array, b: Array) -> Array:
        return ((a - b) ** 2).sum(axis=-1)

    def root_size(rows: Array) -> Array:
        return jnp.sqrt(jnp.maximum(rows[..., 3:5], 1e-12))

    present = targets[..., 0]
    box = squared_error(outputs[..., 1:3], targets[..., 1:3])
    box += squared_error(root_size(outputs), root_size(targets))
    return YoloTerms(
        box=5 * present * box,
        objectness=jnp.where(present > 0, 1, 0.5)
        * (jax.nn.sigmoid(outputs[..., 0]) - present) ** 2,
        classes=present * squared_error(jax.nn.softmax(outputs[..., 5:]), targets[..., 5:]),
    )


_KINDS = {"iou": _iou_terms, "textbook": _textbook_terms}


@partial(jax.jit, static_argnames="kind")
def yolo_loss(
    outputs: Float[Array, "*batch slots row"],
    targets: Float[Array, "*batch slots row"],
    ignore: Bool[Array, "*batch slots"] | None = None,
    *,
    kind: str = "iou",
) -> YoloTerms:
    """The loss of each image, summed over its slots. Divide by the number of objects' slots.

    Rows are `[pc, bx, by, bh, bw, classes...]`, with pc and the classes of `outputs` as logits.
    Only pc counts in a background slot, and nothing in a slot that `ignore` marks.

    - "iou": 2 (1 - GIoU) for the box, half the cross-entropy for the class, and for pc the quality
      focal loss (Li et al., 2020) toward the IoU that the slot's box reaches.
    - "textbook": squared errors (Redmon et al., 2016), on the square roots of the sizes, with
      weight 5 for the box and 0.5 for pc in the background.

    >>> target = jnp.array([[1.0, 0.5, 0.5, 1.0, 1.0, 1.0]])
    >>> output = jnp.array([[0.0, 0.5, 0.5, 4.0, 1.0, 0.0]])
    >>> [float(term) for term in yolo_loss(output, target, kind="textbook")]
    [5.0, 0.25, 0.0]
    """
    if kind not in _KINDS:
        raise UserError(f"unknown YOLO loss {kind!r}: use {', '.join(_KINDS)}")
    terms = _KINDS[kind](outputs.astype(jnp.float32), targets.astype(jnp.float32))
    counted = None if ignore is None else ~ignore
    return YoloTerms(*(term.sum(axis=-1, where=counted) for term in terms))
