"""The loss on a batch. Anchors and proposals go through the same matching, sampling and loss."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxvision import data, models, ops, training
from jaxvision.detection.rcnn.examples import Searched, augment_searched
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.losses.detection import rcnn_loss
from jaxvision.models.detection.heads import HeadOutputs, Level
from jaxvision.models.detection.rcnn import whole_sizes
from jaxvision.training.step import LossFn, Metrics

_SAMPLED_ANCHORS = 256
_ANCHOR_RULE = {"object_iou": 0.5, "background_iou": 0.4, "keep_best": True}
_COPIES, _JITTER = 3, 0.12
_BOX_WEIGHT = 4.0
"""Divided by the coder's weight for shifts, so that both heads' box terms are on one scale."""


class Sample(NamedTuple):
    """The regions of each image that a step trains on, and the truth about them."""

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
    owners = _take(matches, indices)
    labels = jnp.where(owners >= 0, 1 + _take(batch.labels, owners), 0)
    labels = jnp.where(indices >= 0, labels, -1)
    # Spare places repeat the others, so that no blank crop enters R-CNN's batch statistics.
    filled = jnp.maximum((indices >= 0).sum(axis=-1, keepdims=True), 1)
    indices = _take(indices, jnp.arange(count) % filled)
    return Sample(indices, _take(regions, indices), labels, _take(batch.boxes, owners))


def _terms(outputs: HeadOutputs, sample: Sample, coder_weights: tuple) -> tuple[Array, Array]:
    """The class loss of an average region and the box loss of an average object's region."""
    own_class = jnp.maximum(sample.labels - 1, 0)
    deltas = jnp.take_along_axis(outputs.deltas, own_class[..., None, None], axis=-2)[..., 0, :]
    refined = ops.decode_deltas(deltas, sample.regions, weights=coder_weights)
    quality = jax.lax.stop_gradient(ops.aligned_iou(refined, sample.boxes))
    targets = ops.encode_deltas(sample.boxes, sample.regions, weights=coder_weights)
    terms = rcnn_loss(outputs.logits, deltas, sample.labels, targets, quality)
    regions, objects = (
        jnp.maximum(training.device_mean((sample.labels >= least).sum(axis=-1).mean()), 1)
        for least in (0, 1)
    )
    weight = _BOX_WEIGHT / coder_weights[0]
    return terms.classes.mean() / regions, weight * terms.box.mean() / objects


def _proposal_terms(keys: Array, levels: list[Level], batch: data.Batch) -> Metrics:
    """The proposal network is a head with one class, and 0 as the logit of background."""
    anchors = jnp.tile(jnp.concatenate([level.anchors for level in levels]), (len(keys), 1, 1))
    objects = batch._replace(labels=jnp.minimum(batch.labels, 0))
    sample = _sample(keys, anchors, objects, _SAMPLED_ANCHORS, **_ANCHOR_RULE)
    objectness = _take(jnp.hstack([level.objectness for level in levels]), sample.indices)
    deltas = _take(jnp.hstack([level.deltas for level in levels]), sample.indices)
    outputs = HeadOutputs(
        jnp.stack([jnp.zeros_like(objectness), objectness], -1), deltas[:, :, None]
    )
    classes, box = _terms(outputs, sample, models.ProposalNetwork.CODER_WEIGHTS)
    return {"objectness": classes, "proposal_box": box}


def _near_objects(key: Array, boxes: Array, labels: Array) -> Array:
    """Shaken copies of the true boxes, so that there are objects to learn from at the start."""
    noise = _JITTER * jax.random.uniform(key, (len(boxes), _COPIES, 4), minval=-1, maxval=1)
    copies = boxes[:, None] + noise * jnp.tile(ops.box_sizes(boxes), 2)[:, None]
    return jnp.where(labels[:, None, None] >= 0, copies, 0).reshape(-1, 4)


def _head_terms(
    keys: Array,
    model: models.FastRcnn,
    features: list[Array],
    proposals: Array,
    batch: data.Batch,
    count: int,
) -> Metrics:
    shaking, sampling = jax.vmap(jax.random.split)(keys).T
    near = jax.vmap(_near_objects)(shaking, batch.boxes, batch.labels)
    sample = _sample(sampling, jnp.hstack([proposals, near]), batch, count)
    outputs = model.head(model.pool(features, sample.regions))
    classes, box = _terms(outputs, sample, models.BoxHead.CODER_WEIGHTS)
    return {"classes": classes, "box": box}


def _with_total(terms: Metrics) -> tuple[Array, Metrics]:
    return jnp.asarray(sum(terms.values())), terms


def make_loss(plan: RcnnPlan) -> LossFn:
    count = plan.sampled_regions

    def searched_loss(model: models.FastRcnn, searched: Searched, keys: Array) -> tuple:
        moving, judging = jax.vmap(jax.random.split)(keys).T
        batch, proposals = augment_searched(moving, searched, plan.augmentation)
        features = model.features(batch.images)
        return _with_total(_head_terms(judging, model, features, proposals, batch, count))

    def end_to_end_loss(model: models.FasterRcnn, batch: data.Batch, keys: Array) -> tuple:
        moving, anchoring, judging = jax.vmap(partial(jax.random.split, num=3))(keys).T
        batch = data.augment(moving, batch, settings=plan.augmentation)
        features = model.features(batch.images)
        levels = model.rpn(features, plan.image_size)
        proposals = model.propose(levels, whole_sizes(batch.images))
        terms = _head_terms(judging, model, features, proposals, batch, count)
        return _with_total(terms | _proposal_terms(anchoring, levels, batch))

    return searched_loss if plan.searches else end_to_end_loss
