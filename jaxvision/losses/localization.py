"""Losses for images of one object: whether it is there, and if so where."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Real

from jaxvision.errors import UserError


def _presence_and_rest(
    outputs: Array, targets: Array, kind: str, counted: Array | bool = True
) -> tuple[Array, Array, Array]:
    """Returns the first column's loss, and the other columns zeroed where they do not count.

    Masking before any arithmetic keeps even a NaN there out of the value and the gradient.
    """
    if kind not in ("log", "squared"):
        raise UserError(f"unknown loss {kind!r}: use log or squared")
    outputs, targets = outputs.astype(jnp.float32), targets.astype(jnp.float32)
    logit, present = outputs[..., 0], targets[..., 0]
    if kind == "log":
        presence = optax.sigmoid_binary_cross_entropy(logit, present)
    else:
        presence = (jax.nn.sigmoid(logit) - present) ** 2
    counted = (targets[..., :1] > 0) & counted
    return (
        presence,
        jnp.where(counted, outputs[..., 1:], 0),
        jnp.where(counted, targets[..., 1:], 0),
    )


@partial(jax.jit, static_argnames="kind")
def localization_loss(
    outputs: Float[Array, "*batch row"],
    targets: Real[Array, "*batch row"],
    *,
    kind: str = "log",
    box_weight: float | Array = 1.0,
) -> Float[Array, "*batch"]:
    """Computes the loss of each row `[objectness, bx, by, bh, bw, classes...]`.

    In `outputs`, the objectness (pc) and the classes are logits. Where the target's objectness is
    0 nothing else counts, and the rest of the row may hold anything. The box always has the sum of
    its squared errors.

    - "log": the log-loss of the objectness and of the classes.
    - "squared": the squared errors of their probabilities.

    >>> target = jnp.array([1, 0.5, 0.5, 0.25, 0.25, 1, 0])
    >>> output = jnp.array([0, 0.5, 0.5, 0.25, 0.75, 0, 0])
    >>> float(localization_loss(output, target, kind="squared"))
    1.0
    """
    presence, predicted, true = _presence_and_rest(outputs, targets, kind)
    box = ((predicted[..., :4] - true[..., :4]) ** 2).sum(axis=-1)
    if kind == "log":
        classes = -true[..., 4:] * jax.nn.log_softmax(predicted[..., 4:])
    else:
        classes = (jax.nn.softmax(predicted[..., 4:]) - true[..., 4:]) ** 2
    return presence + box_weight * box + jnp.where(targets[..., 0] > 0, classes.sum(axis=-1), 0)


@partial(jax.jit, static_argnames="kind")
def landmark_loss(
    outputs: Float[Array, "*batch row"],
    targets: Real[Array, "*batch row"],
    labelled: Bool[Array, "*batch points"] | None = None,
    *,
    kind: str = "log",
    point_weight: float | Array = 1.0,
) -> Float[Array, "*batch"]:
    """Computes the loss of each row `[p, x1, y1, ..., xN, yN]`. In `outputs`, p is a logit.

    Only p counts where the target's p is 0, and only the `labelled` points elsewhere. What does
    not count may hold anything.

    - "log": the log-loss of p, and the points' mean distance.
    - "squared": the squared error of p's probability, and the points' mean squared distance.

    >>> target, output = jnp.array([1, 0, 0, 7, 7]), jnp.array([30.0, 3, 4, 0, 0])
    >>> float(landmark_loss(output, target, jnp.array([True, False])))
    5.0
    """
    *batch, row = outputs.shape
    if row % 2 == 0:
        raise UserError(f"a row [p, x1, y1, ...] has an odd number of values, not {row}")
    labelled = jnp.ones(row // 2, bool) if labelled is None else labelled
    presence, predicted, true = _presence_and_rest(
        outputs, targets, kind, labelled.repeat(2, axis=-1)
    )
    offsets = (predicted - true).reshape(*batch, row // 2, 2)
    errors = optax.safe_norm(offsets, 0.0, axis=-1) if kind == "log" else (offsets**2).sum(axis=-1)
    count = jnp.maximum(labelled.sum(axis=-1, dtype=jnp.float32), 1)
    return presence + point_weight * errors.sum(axis=-1) / count
