"""The losses of the detectors: IoU, YOLO, the R-CNN family, DETR and sliding windows."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Integer, Real, ScalarLike

from jaxvision import ops
from jaxvision.errors import UserError
from jaxvision.ops.matching import one_hot

_SMOOTH_L1_BETA = 1 / 9
_MISS_IOU, _HIT_IOU = 0.3, 0.9


@partial(jax.jit, static_argnames="kind")
def iou_loss(
    predicted: Real[Array, "*#batch 4"], target: Real[Array, "*#batch 4"], *, kind: str = "giou"
) -> Float[Array, "*batch"]:
    """Computes 1 - IoU for each pair of `xyxy` boxes. `kind` is as for `ops.aligned_iou`.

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


def _yolo_v1_terms(outputs: Array, targets: Array) -> YoloTerms:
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


_YOLO_LOSSES = {"iou": _iou_terms, "textbook": _yolo_v1_terms}


@partial(jax.jit, static_argnames="kind")
def yolo_loss(
    outputs: Float[Array, "*batch slots row"],
    targets: Float[Array, "*batch slots row"],
    ignore: Bool[Array, "*batch slots"] | None = None,
    *,
    kind: str = "iou",
) -> YoloTerms:
    """Computes YOLO's loss for each image, summed over its anchors.

    Divide it by the number of positive anchors. Rows are
    `[objectness, bx, by, bh, bw, classes...]`, and in `outputs` the objectness (pc) and the classes
    are logits. Only objectness counts for a background anchor, and nothing where `ignore` is true.

    - "iou": 2 (1 - GIoU) for the box, half the cross-entropy for the class, and for objectness the
      quality focal loss (Li et al., 2020) toward the IoU that the anchor's box reaches.
    - "textbook": YOLOv1's squared errors (Redmon et al., 2016), on the square roots of the sizes,
      with weight 5 for the box and 0.5 for objectness in the background.

    >>> target = jnp.array([[1.0, 0.5, 0.5, 1.0, 1.0, 1.0]])
    >>> output = jnp.array([[0.0, 0.5, 0.5, 4.0, 1.0, 0.0]])
    >>> [float(term) for term in yolo_loss(output, target, kind="textbook")]
    [5.0, 0.25, 0.0]
    """
    if kind not in _YOLO_LOSSES:
        raise UserError(f"unknown YOLO loss {kind!r}: use {', '.join(_YOLO_LOSSES)}")
    terms = _YOLO_LOSSES[kind](outputs.astype(jnp.float32), targets.astype(jnp.float32))
    counted = None if ignore is None else ~ignore
    return YoloTerms(*(term.sum(axis=-1, where=counted) for term in terms))


class RcnnTerms(NamedTuple):
    """The classification and box regression terms. Their sum is the whole loss."""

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
    """Computes Fast R-CNN's loss (Girshick, 2015) for each image, summed over its regions.

    `labels` index `logits`, with 0 for background and -1 for padding. The first term is the
    cross-entropy. The second is the smooth L1 distance (beta 1/9) from `deltas` to `targets`,
    which only objects have. With `quality`, an object's class is trained toward that probability
    and background toward the rest, so that well-placed boxes come to score highest. A label
    past the last class gives NaN.

    >>> logits, deltas = jnp.zeros((2, 2)), jnp.array([[1.0, 0, 0, 0], [9, 9, 9, 9]])
    >>> terms = rcnn_loss(logits, deltas, jnp.array([1, 0]), jnp.zeros((2, 4)))
    >>> [round(float(term), 3) for term in terms]
    [1.386, 0.944]
    """
    share = 1.0 if quality is None else jnp.float32(quality[..., None])
    own, background = (one_hot(x, logits.shape[-1]) for x in (labels, jnp.int32(0)))
    wanted = share * own + (1 - share) * background
    classes = optax.softmax_cross_entropy(logits.astype(jnp.float32), wanted)
    errors = jnp.where(labels[..., None] > 0, jnp.float32(deltas) - jnp.float32(targets), 0)
    box = optax.huber_loss(errors, delta=_SMOOTH_L1_BETA) / _SMOOTH_L1_BETA
    return RcnnTerms(classes.sum(axis=-1, where=labels >= 0), box.sum(axis=(-2, -1)))


class SetTerms(NamedTuple):
    """The weighted parts of the set loss. Their sum is the whole."""

    classes: Array
    box: Array
    giou: Array


def _box_terms(boxes: Array, targets: Array) -> tuple[Array, Array]:
    corners = (ops.convert_boxes(x, source="cxcywh", target="xyxy") for x in (boxes, targets))
    distance = jnp.abs(jnp.float32(boxes) - jnp.float32(targets)).sum(axis=-1)
    return 5 * distance, 2 * iou_loss(*corners, kind="giou")


@partial(jnp.vectorize, signature="(n,m)->(n)")
def _cheapest_columns(costs: Array) -> Array:
    rows, columns = optax.assignment.hungarian_algorithm(costs)
    return jnp.zeros(len(costs), jnp.int32).at[rows].set(columns.astype(jnp.int32))


@jax.jit
def match_sets(
    logits: Float[Array, "*batch queries outputs"],
    boxes: Float[Array, "*batch queries 4"],
    labels: Integer[Array, "*batch objects"],
    targets: Float[Array, "*batch objects 4"],
) -> Integer[Array, "*batch objects"]:
    """Gives each object a query of its own, at the least total cost, by the Hungarian algorithm.

    A pair costs -p(class) + 5 L1 + 2 (1 - GIoU). The arguments are those of `set_loss`, and
    padding gets -1.

    >>> boxes = jnp.array([[0.2, 0.2, 0.1, 0.1], [0.7, 0.7, 0.2, 0.2]])
    >>> match_sets(jnp.zeros((2, 2)), boxes, jnp.array([0, -1]), boxes[::-1]).tolist()
    [1, -1]
    """
    if (objects := labels.shape[-1]) > (queries := boxes.shape[-2]):
        raise UserError(f"{objects} objects cannot each have one of {queries} queries")
    logits, boxes, targets = jax.lax.stop_gradient((logits, boxes, targets))
    chosen = one_hot(labels, logits.shape[-1] - 1)[..., None, :]
    probabilities = jax.nn.softmax(logits.astype(jnp.float32))[..., None, :, :-1]
    distance, giou = _box_terms(boxes[..., None, :, :], targets[..., None, :])
    costs = distance + giou - (chosen * probabilities).sum(axis=-1)
    # The search would never end on NaN. Padding costs the same everywhere, so it changes nothing.
    costs = jnp.where((labels[..., None] >= 0) & jnp.isfinite(costs), costs, 0)
    return jnp.where(labels >= 0, _cheapest_columns(costs), -1)


@jax.jit
def set_loss(
    logits: Float[Array, "*batch queries outputs"],
    boxes: Float[Array, "*batch queries 4"],
    labels: Integer[Array, "*batch objects"],
    targets: Float[Array, "*batch objects 4"],
    ignore: Bool[Array, "*batch queries"] | None = None,
    *,
    background_weight: ScalarLike = 0.1,
) -> SetTerms:
    """Computes DETR's loss (Carion et al., 2020) for each image, on the pairs of `match_sets`.

    `logits` are `[classes..., no object]`. Boxes are `cxcywh` in shares of the image, and label -1
    marks padding. `classes` is the weighted mean of the queries' cross-entropies, in which an
    unmatched one has `background_weight`, or none where `ignore` is true. `box` is 5 L1 and `giou`
    is 2 (1 - GIoU), both summed over the objects: divide them by the number of objects. A label
    past the last class gives NaN.

    >>> boxes = jnp.array([[0.5, 0.5, 0.2, 0.2], [0.1, 0.1, 0.1, 0.1]])
    >>> targets = jnp.array([[0.5, 0.5, 0.4, 0.2]])
    >>> terms = set_loss(jnp.zeros((2, 2)), boxes, jnp.array([0]), targets)
    >>> [round(float(term), 3) for term in terms]
    [0.693, 1.0, 1.0]
    """
    queries = match_sets(logits, boxes, labels, targets)
    pairs = one_hot(queries, boxes.shape[-2])
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    index = jnp.maximum(queries, 0)[..., None]
    of_match, matched = (jnp.take_along_axis(x, index, axis=-2) for x in (log_p, boxes))
    unmatched = jnp.float32(background_weight) * (1 - pairs.sum(axis=-2))
    unmatched = unmatched if ignore is None else jnp.where(ignore, 0, unmatched)
    total = (one_hot(labels, log_p.shape[-1] - 1) * of_match[..., :-1]).sum(axis=(-2, -1))
    total += (unmatched * log_p[..., -1]).sum(axis=-1)
    weight = pairs.sum(axis=(-2, -1)) + unmatched.sum(axis=-1)
    distance, giou = (x.sum(axis=-1, where=labels >= 0) for x in _box_terms(matched, targets))
    return SetTerms(-total / jnp.where(weight > 0, weight, 1), distance, giou)


@jax.jit
def window_quality(overlaps: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Gives a window's target score: 0 up to an IoU of 0.3, rising linearly to 1 at 0.9."""
    return jnp.clip((overlaps.astype(jnp.float32) - _MISS_IOU) / (_HIT_IOU - _MISS_IOU), 0, 1)


@jax.jit
def window_loss(
    logits: Float[Array, "*batch outputs"],
    labels: Integer[Array, "*batch"],
    overlaps: Float[Array, "*batch"],
) -> Float[Array, "*batch"]:
    """Computes each window's cross-entropy, -q log p(class) - (1 - q) log p(background).

    `logits` are `[background, classes...]`. `labels` and `overlaps` are the class and the IoU of
    the object that the window overlaps most, and q is `window_quality`. With a hard target all
    windows near an object would score alike, and suppression would keep any one of them. A label
    past the last class gives NaN.

    >>> logits = jnp.log(jnp.array([0.5, 0.25, 0.25]))
    >>> round(float(window_loss(logits, jnp.array(1), jnp.array(0.6)) / jnp.log(2)), 3)
    1.5
    """
    log_p, quality = jax.nn.log_softmax(logits.astype(jnp.float32)), window_quality(overlaps)
    of_class = (one_hot(labels, log_p.shape[-1] - 1) * log_p[..., 1:]).sum(axis=-1)
    return -quality * of_class - (1 - quality) * log_p[..., 0]
