"""The losses of the detectors: IoU, YOLO, the R-CNN family and sliding windows."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Integer, Real

from jaxvision import ops
from jaxvision.errors import UserError


@partial(jax.jit, static_argnames="kind")
def iou_loss(
    predicted: Real[Array, "*#batch 4"], target: Real[Array, "*#batch 4"], *, kind: str = "giou"
) -> Float[Array, "*batch"]:
    """1 - overlap for each pair of `xyxy` boxes. `kind` is "iou", "giou", "diou" or "ciou".

    >>> import jax.numpy as jnp
    >>> float(iou_loss(jnp.array([0, 0, 10, 10]), jnp.array([30, 0, 40, 10])))
    1.5
    """
    return 1 - ops.aligned_iou(predicted, target, kind=kind)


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


_BETA = 1 / 9


class RcnnTerms(NamedTuple):
    classes: Array
    box: Array


@jax.jit
def rcnn_loss(
    logits: Float[Array, "*batch regions classes"],
    deltas: Float[Array, "*batch regions 4"],
    labels: Integer[Array, "*batch regions"],
    targets: Float[Array, "*batch regions 4"],
    quality: Float[Array, "*batch regions"] | None = None,
) -> RcnnTerms:
    """Fast R-CNN's two terms (Girshick, 2015) for each image, summed over its regions.

    `labels` index `logits`, with 0 for background and -1 for padding. The first term is the
    cross-entropy. The second is the smooth L1 distance (beta 1/9) from `deltas` to `targets`,
    which only objects have. With `quality`, an object's class is trained toward that probability
    and background toward the rest, so that well-placed boxes come to score highest.

    >>> logits, deltas = jnp.zeros((2, 2)), jnp.array([[1.0, 0, 0, 0], [9, 9, 9, 9]])
    >>> terms = rcnn_loss(logits, deltas, jnp.array([1, 0]), jnp.zeros((2, 4)))
    >>> [round(float(term), 3) for term in terms]
    [1.386, 0.944]
    """
    share = 1.0 if quality is None else quality[..., None]
    own, background = (jax.nn.one_hot(label, logits.shape[-1]) for label in (labels, 0))
    wanted = share * own + (1 - share) * background
    classes = optax.softmax_cross_entropy(logits.astype(jnp.float32), wanted)
    errors = jnp.where(labels[..., None] > 0, deltas.astype(jnp.float32) - targets, 0)
    box = optax.huber_loss(errors, delta=_BETA) / _BETA
    return RcnnTerms(classes.sum(axis=-1, where=labels >= 0), box.sum(axis=(-2, -1)))


_MISS, _HIT = 0.3, 0.9


@jax.jit
def window_quality(overlaps: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """The score that a window deserves: 0 up to an IoU of 0.3, rising in a line to 1 at 0.9."""
    return jnp.clip((overlaps.astype(jnp.float32) - _MISS) / (_HIT - _MISS), 0, 1)


@jax.jit
def window_loss(
    logits: Float[Array, "*batch outputs"],
    labels: Integer[Array, "*batch"],
    overlaps: Float[Array, "*batch"],
) -> Float[Array, "*batch"]:
    """The cross-entropy of each window: -q log p(class) - (1 - q) log p(background).

    `logits` are `[background, classes...]`. `labels` and `overlaps` are the class and the IoU of
    the object that the window overlaps most, and q is `window_quality`. With a hard target all
    windows near an object would score alike, and suppression would keep any one of them.

    >>> logits = jnp.log(jnp.array([0.5, 0.25, 0.25]))
    >>> round(float(window_loss(logits, jnp.array(1), jnp.array(0.6)) / jnp.log(2)), 3)
    1.5
    """
    log_p, quality = jax.nn.log_softmax(logits.astype(jnp.float32)), window_quality(overlaps)
    of_class = (jax.nn.one_hot(labels, log_p.shape[-1] - 1) * log_p[..., 1:]).sum(axis=-1)
    return -quality * of_class - (1 - quality) * log_p[..., 0]
