"""YOLO's loss on a batch: assignment, targets and the loss's terms."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxvision import data, losses, models, ops, training
from jaxvision.detection.yolo.plan import YoloPlan
from jaxvision.training.step import LossFn, Metrics

ASSIGNMENTS = {"nearby": ops.assign_nearby, "textbook": ops.assign_best_anchor}


class ImageLosses(NamedTuple):
    """For each image: the loss's sums, how many slots own an object, how many objects own none."""

    terms: losses.YoloTerms
    positives: Array
    unplaced: Array


def _in_a_crowd(grid: ops.AnchorGrid, batch: data.Batch) -> Array:
    """Slots whose cell's centre lies in a crowd region, where no answer is wrong."""
    slots = grid.slots()
    x, y = ((slots.cell + 0.5) * slots.cell_size).T
    x1, y1, x2, y2 = jnp.unstack(batch.boxes[..., None], axis=-2)
    is_crowd = (batch.crowd & (batch.labels >= 0))[..., None]
    return (is_crowd & (x1 <= x) & (x < x2) & (y1 <= y) & (y < y2)).any(axis=-2)


def image_losses(plan: YoloPlan, model: models.Yolo, rows: Array, batch: data.Batch) -> ImageLosses:
    grid, labels = model.grid(batch.images), jnp.where(batch.crowd, -1, batch.labels)
    owners = ASSIGNMENTS[plan.assignment](grid, batch.boxes, labels)
    targets = ops.encode_slots(grid, batch.boxes, labels, owners, num_classes=model.num_classes)
    terms = losses.yolo_loss(rows, targets, _in_a_crowd(grid, batch) & (owners < 0), kind=plan.loss)
    return ImageLosses(terms, targets[..., 0].sum(axis=-1), ops.count_unplaced(owners, labels))


def make_loss(plan: YoloPlan) -> LossFn:
    def loss_fn(model: models.Yolo, batch: data.Batch, keys: Array) -> tuple[Array, Metrics]:
        batch = data.augment(keys, batch, settings=plan.augmentation)
        terms, positives, unplaced = image_losses(plan, model, model(batch.images), batch)
        # At least one slot an image, so that a batch of background has a loss of the usual size.
        count = jnp.maximum(training.device_mean(positives.mean()), 1)
        metrics = {name: term.mean() / count for name, term in terms._asdict().items()}
        unplaced_metric = {"unplaced_per_image": unplaced.astype(jnp.float32).mean()}
        return jnp.asarray(sum(metrics.values())), metrics | unplaced_metric

    return loss_fn
