"""The loss on a batch. Anchors and proposals go through the same matching, sampling and loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxvision import data, models, ops, training
from jaxvision.detection.rcnn.defaults import RcnnTraining
from jaxvision.detection.rcnn.examples import Searched, augment_searched
from jaxvision.detection.rcnn.predictor import RcnnSpec
from jaxvision.models.detection.heads import HeadOutputs, Level
from jaxvision.models.detection.rcnn import whole_sizes
from jaxvision.training.step import LossFn, Metrics

_SAMPLED_ANCHORS = 256
_ANCHOR_RULE = {"object_iou": 0.5, "background_iou": 0.4, "keep_best": True}
_COPIES, _JITTER = 3, 0.12
_BOX_WEIGHT = 4.0
"""Divided by the coder's weight for shifts, so that both heads' box terms are on one scale."""


class Sample(NamedTuple):
    """The regions of each image that a step trains on, and their ground truth."""

    indices: Array
    regions: Array
    labels: Array
    """As `rcnn_loss` takes them: 0 is background."""
    boxes: Array


def _take(rows: Array, indices: Array) -> Array:
    return jax.vmap(lambda rows, indices: rows[indices])(rows, indices)


def _sample(keys: Array, regions: Array, batch: data.Batch, count: int, **rule: Any) -> Sample:
    matches = ops.match_regions(regions, batch.boxes, batch.labels, batch.crowd, **rule)
    draw = partial(ops.sample_matches, count=count, max_objects=count // 2)
    indices = jax.vmap(draw)(keys, matches)
    matched = _take(matches, indices)
    labels = jnp.where(matched >= 0, 1 + _take(batch.labels, matched), 0)
    labels = jnp.where(indices >= 0, labels, -1)
    # Spare places repeat the others, so that no blank crop enters R-CNN's batch statistics.
    filled = jnp.maximum((indices >= 0).sum(axis=-1, keepdims=True), 1)
    indices = _take(indices, jnp.arange(count) % filled)
    return Sample(indices, _take(regions, indices), labels, _take(batch.boxes, matched))


def _head_losses(
    loss: Callable, outputs: HeadOutputs, sample: Sample, coder_weights: tuple
) -> tuple[Array, Array]:
    """Gives the class loss of an average region and the box loss of an average object's region."""
    own_class = jnp.maximum(sample.labels - 1, 0)
    deltas = jnp.take_along_axis(outputs.deltas, own_class[..., None, None], axis=-2)[..., 0, :]
    refined = ops.decode_deltas(deltas, sample.regions, weights=coder_weights)
    quality = jax.lax.stop_gradient(ops.aligned_iou(refined, sample.boxes))
    targets = ops.encode_deltas(sample.boxes, sample.regions, weights=coder_weights)
    terms = loss(outputs.logits, deltas, sample.labels, targets, quality)
    regions, objects = (
        jnp.maximum(training.device_mean((sample.labels >= least).sum(axis=-1).mean()), 1)
        for least in (0, 1)
    )
    weight = _BOX_WEIGHT / coder_weights[0]
    return terms.classes.mean() / regions, weight * terms.box.mean() / objects


def _proposal_terms(loss: Callable, keys: Array, levels: list[Level], batch: data.Batch) -> Metrics:
    """Gives the RPN's losses, as those of a head with one class and a background logit of 0."""
    anchors = jnp.tile(jnp.concatenate([level.anchors for level in levels]), (len(keys), 1, 1))
    objects = batch._replace(labels=jnp.minimum(batch.labels, 0))
    sample = _sample(keys, anchors, objects, _SAMPLED_ANCHORS, **_ANCHOR_RULE)
    objectness = _take(jnp.hstack([level.objectness for level in levels]), sample.indices)
    deltas = _take(jnp.hstack([level.deltas for level in levels]), sample.indices)
    outputs = HeadOutputs(
        jnp.stack([jnp.zeros_like(objectness), objectness], -1), deltas[:, :, None]
    )
    classes, box = _head_losses(loss, outputs, sample, models.ProposalNetwork.CODER_WEIGHTS)
    return {"objectness": classes, "proposal_box": box}


def _jittered_boxes(key: Array, boxes: Array, labels: Array) -> Array:
    """Jitters copies of the ground-truth boxes, so that there are positives from the start."""
    noise = _JITTER * jax.random.uniform(key, (len(boxes), _COPIES, 4), minval=-1, maxval=1)
    copies = boxes[:, None] + noise * jnp.tile(ops.box_sizes(boxes), 2)[:, None]
    return jnp.where(labels[:, None, None] >= 0, copies, 0).reshape(-1, 4)


def _head_terms(
    loss: Callable,
    keys: Array,
    model: models.FastRcnn,
    features: list[Array],
    proposals: Array,
    batch: data.Batch,
    count: int,
) -> Metrics:
    jittering, sampling = jax.vmap(jax.random.split)(keys).T
    near = jax.vmap(_jittered_boxes)(jittering, batch.boxes, batch.labels)
    sample = _sample(sampling, jnp.hstack([proposals, near]), batch, count)
    outputs = model.head(model.pool(features, sample.regions))
    classes, box = _head_losses(loss, outputs, sample, models.BoxHead.CODER_WEIGHTS)
    return {"classes": classes, "box": box}


def _with_total(terms: Metrics) -> tuple[Array, Metrics]:
    return jnp.asarray(sum(terms.values())), terms


def make_loss(spec: RcnnSpec, settings: RcnnTraining, loss: Callable) -> LossFn:
    count = settings.sampled_regions

    def searched_loss(model: models.FastRcnn, searched: Searched, keys: Array) -> tuple:
        moving, classifying = jax.vmap(jax.random.split)(keys).T
        batch, proposals = augment_searched(moving, searched, settings.augmentation)
        features = model.features(batch.images)
        return _with_total(_head_terms(loss, classifying, model, features, proposals, batch, count))

    def end_to_end_loss(model: models.FasterRcnn, batch: data.Batch, keys: Array) -> tuple:
        moving, anchoring, classifying = jax.vmap(partial(jax.random.split, num=3))(keys).T
        batch = data.augment(moving, batch, settings=settings.augmentation)
        features = model.features(batch.images)
        levels = model.rpn(features, spec.image_size)
        proposals = model.propose(levels, whole_sizes(batch.images))
        terms = _head_terms(loss, classifying, model, features, proposals, batch, count)
        return _with_total(terms | _proposal_terms(loss, anchoring, levels, batch))

    return searched_loss if spec.searches else end_to_end_loss
