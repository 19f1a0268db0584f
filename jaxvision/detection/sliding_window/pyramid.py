"""A classifier slid over an image at every shape of window."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.detection.sliding_window.plan import WindowPlan
from jaxvision.errors import UserError
from jaxvision.models.sliding import SlidingClassifier
from jaxvision.ops.voting import vote_boxes

Form = Literal["convolutional", "window_by_window"]
_SAME_WINDOW = 0.7
"""Windows that overlap this much would be voted to nearly the same box, so one stands for all."""


class Pyramid(nnx.Module):
    """Takes images of the size of the plan's canvas."""

    def __init__(
        self, classifier: SlidingClassifier, plan: WindowPlan, *, stride: int, form: Form
    ) -> None:
        if form not in get_args(Form):
            raise UserError(f"unknown form {form!r}: use {' or '.join(get_args(Form))}")
        self.classifier, self.plan, self.stride, self.form = classifier, plan, stride, form

    def __call__(self, images: Array) -> list[Array]:
        """For each shape, the scores `[batch, rows, columns, classes]`."""
        slide = getattr(self.classifier, self.form)
        levels = (jax.vmap(grid.cut)(images) for grid in self.plan.grids(self.stride))
        return [jax.nn.softmax(slide(level, self.stride))[..., 1:] for level in levels]

    def windows(self, images: Array) -> tuple[Array, Array, Array]:
        """Every window's box, score and label."""
        grids = self.plan.grids(self.stride)
        boxes = jnp.concatenate([grid.boxes().reshape(-1, 4) for grid in grids])
        scores = jnp.concatenate([jax.lax.collapse(level, 1, 3) for level in self(images)], axis=1)
        return jnp.tile(boxes, (len(images), 1, 1)), scores.max(axis=-1), scores.argmax(axis=-1)

    def candidates(self, images: Array) -> tuple[Array, Array, Array]:
        """The best windows, each moved off its grid toward the neighbours that also score well."""
        boxes, scores, labels = self.windows(images)
        limit = 3 * self.plan.max_detections
        best = ops.nms(boxes, scores, labels, max_output=limit, iou_threshold=_SAME_WINDOW)
        voted = vote_boxes(boxes, scores**3, labels, best)
        scores, labels = (jnp.take_along_axis(x, best, axis=1) for x in (scores, labels))
        return voted, scores, jnp.where(best >= 0, labels, -1)
