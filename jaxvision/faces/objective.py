"""The loss on a batch of people, which every device computes over the whole batch."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxvision import data, losses, ops, training
from jaxvision.config.faces import LossName
from jaxvision.data.identities.batches import LabelledImages
from jaxvision.losses.embeddings import Difference, indexed_triplet_loss
from jaxvision.losses.mining import pair_masks, random_triplets
from jaxvision.models.faces.siamese import Siamese
from jaxvision.training.step import LossFn, Metrics

_WATCHED_MARGIN = 0.2
"""Triplets count as active within this margin where the loss has no triplet margin of its own."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FacesTraining:
    loss: LossName
    margin: float
    arcface_scale: float
    difference: Difference
    people_per_batch: int
    images_per_person: int
    learning_rate: float
    augmentation: data.Augmentation

    @property
    def batch_size(self) -> int:
        return self.people_per_batch * self.images_per_person


def _mean_where(values: Array, chosen: Array) -> Array:
    return jnp.where(chosen, values, 0).sum() / jnp.maximum(chosen.sum(), 1)


def _pair_loss(
    settings: FacesTraining, own: Callable | None, model: Siamese, embeddings: Array, labels: Array
) -> Array:
    """Averages over all pairs. The few same pairs weigh as much as the many different ones."""
    same, different = pair_masks(labels)
    pairs = embeddings[:, None], embeddings, same
    if settings.loss == "contrastive":
        each = (own or losses.contrastive_loss)(*pairs, margin=settings.margin)
    else:
        head = model.head.weights[...], model.head.bias[...]
        each = (own or losses.pair_classifier_loss)(*pairs, *head, kind=settings.difference)
    return (_mean_where(each, same) + _mean_where(each, different)) / 2


def _loss(
    settings: FacesTraining,
    own: Callable | None,
    model: Siamese,
    embeddings: Array,
    labels: Array,
    key: Array,
) -> Array:
    match settings.loss:
        case "arcface":
            options = {"margin": settings.margin, "scale": settings.arcface_scale}
            centres = model.head.centres[...]
            return (own or losses.arcface_loss)(embeddings, labels, centres, **options).mean()
        case "contrastive" | "pairs":
            return _pair_loss(settings, own, model, embeddings, labels)
        case "random" if not own:
            return indexed_triplet_loss(
                embeddings, random_triplets(key, labels), margin=settings.margin
            )
    mined = own or losses.mined_triplet_loss
    return mined(embeddings, labels, mining=settings.loss, margin=settings.margin).mean()


def batch_health(embeddings: Array, labels: Array, margin: float) -> Metrics:
    """Gives metrics that show whether hard triplets are left, and whether embeddings collapse."""
    distances = ops.pairwise_squared_distances(embeddings, embeddings)
    triplets = losses.mine_triplets(distances, labels, margin=margin)
    same, different = pair_masks(labels)
    return {
        "active_triplets": triplets.active / jnp.maximum(triplets.valid, 1),
        "positive_distance": _mean_where(distances, same),
        "negative_distance": _mean_where(distances, different),
    }


def make_loss(settings: FacesTraining, own: Callable | None = None) -> LossFn:
    """Makes the loss on a batch. `own` replaces the array loss that the settings name."""
    margin = (
        _WATCHED_MARGIN if settings.loss in ("arcface", "contrastive", "pairs") else settings.margin
    )

    def loss_fn(model: Siamese, batch: LabelledImages, keys: Array) -> tuple[Array, Metrics]:
        images, _ = data.augment_images(keys, batch.images, settings=settings.augmentation)
        rows = model(images), batch.labels, jax.random.key_data(keys)
        embeddings, labels, keys = training.device_gather(rows)
        if model.whitening is not None:
            model.whitening.observe(embeddings, labels)
        key = jax.random.fold_in(jax.random.wrap_key_data(keys[0]), 2)  # Augmentation took 0 and 1.
        return _loss(settings, own, model, embeddings, labels, key), batch_health(
            embeddings, labels, margin
        )

    return loss_fn
