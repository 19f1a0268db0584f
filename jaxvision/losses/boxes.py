"""Losses between predicted and true boxes."""

from functools import partial

import jax
from jaxtyping import Array, Float, Real

from jaxvision import ops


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
