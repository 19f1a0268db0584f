"""The loss on a batch of people, which every device computes over the whole batch."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxvision import data, losses, ops, training
from jaxvision.data.identities.batches import LabelledImages
from jaxvision.faces.plan import FacesPlan
from jaxvision.losses.embeddings import partner_loss
from jaxvision.losses.mining import pair_masks, random_partners
from jaxvision.models.faces.siamese import Siamese
from jaxvision.training.step import LossFn, Metrics

_WATCHED_MARGIN = 0.2
"""Triplets count as active within this margin where the loss has no triplet margin of its own."""


def _mean_where(values: Array, chosen: Array) -> Array:
    return jnp.where(chosen, values, 0).sum() / jnp.maximum(chosen.sum(), 1)


def _pair_loss(plan: FacesPlan, model: Siamese, embeddings: Array, labels: Array) -> Array:
    """Over all pairs of the batch. The few same pairs weigh as much as the many different ones."""
    same, different = pair_masks(labels)
    pairs = embeddings[:, None], embeddings, same
    if plan.loss == "contrastive":
        each = losses.contrastive_loss(*pairs, margin=plan.margin)
    else:
        head = model.head.weights[...], model.head.bias[...]
        each = losses.pair_classifier_loss(*pairs, *head, kind=plan.difference)
    return (_mean_where(each, same) + _mean_where(each, different)) / 2


def _loss(plan: FacesPlan, model: Siamese, embeddings: Array, labels: Array, key: Array) -> Array:
    match plan.loss:
        case "arcface":
            options = {"margin": plan.margin, "scale": plan.arcface_scale}
            centres = model.head.centres[...]
            return losses.arcface_loss(embeddings, labels, centres, **options).mean()
        case "contrastive" | "pairs":
            return _pair_loss(plan, model, embeddings, labels)
        case "random":
            return partner_loss(embeddings, random_partners(key, labels), margin=plan.margin)
    return losses.mined_triplet_loss(embeddings, labels, mining=plan.loss, margin=plan.margin)


def batch_health(embeddings: Array, labels: Array, margin: float) -> Metrics:
    """What shows whether learning goes on, has run out of hard triplets, or has collapsed."""
    distances = ops.pairwise_squared_distances(embeddings, embeddings)
    triplets = losses.mine_triplets(distances, labels, margin=margin)
    same, different = pair_masks(labels)
    return {
        "active_triplets": triplets.active / jnp.maximum(triplets.valid, 1),
        "positive_distance": _mean_where(distances, same),
        "negative_distance": _mean_where(distances, different),
    }


def make_loss(plan: FacesPlan) -> LossFn:
    margin = _WATCHED_MARGIN if plan.loss in ("arcface", "contrastive", "pairs") else plan.margin

    def loss_fn(model: Siamese, batch: LabelledImages, keys: Array) -> tuple[Array, Metrics]:
        images, _ = data.augment_images(keys, batch.images, settings=plan.augmentation)
        own = model(images), batch.labels, jax.random.key_data(keys)
        embeddings, labels, keys = jax.lax.all_gather(own, training.DEVICE_AXIS, tiled=True)
        model.whitening.observe(embeddings, labels)
        key = jax.random.fold_in(jax.random.wrap_key_data(keys[0]), 2)  # Augmentation took 0 and 1.
        return _loss(plan, model, embeddings, labels, key), batch_health(embeddings, labels, margin)

    return loss_fn
