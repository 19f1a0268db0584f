"""The classifier's loss on the crops of a batch.

Hard negatives are mined here, inside the step, so they depend on the state and the keys alone.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data
from jaxvision.detection.sliding_window.grid import cut_crops
from jaxvision.detection.sliding_window.plan import WindowPlan
from jaxvision.detection.sliding_window.sampling import match, training_boxes
from jaxvision.losses.detection import window_loss
from jaxvision.models.sliding import SlidingClassifier
from jaxvision.training.step import LossFn, Metrics


def make_loss(plan: WindowPlan) -> LossFn:
    def loss_fn(model: SlidingClassifier, batch: data.Batch, keys: Array) -> tuple[Array, Metrics]:
        image_keys, box_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        batch = data.augment(image_keys, batch, settings=plan.augmentation)
        miner = nnx.merge(nnx.graphdef(model), jax.lax.stop_gradient(nnx.state(model)))
        boxes = jax.vmap(partial(training_boxes, plan, miner))(batch, box_keys)
        crops = jax.vmap(partial(cut_crops, window=plan.window))(batch.images, boxes)
        logits = model(jax.lax.collapse(crops, 0, 2)).reshape(*boxes.shape[:2], -1)
        labels, overlaps, counted = jax.vmap(match)(boxes, batch)
        losses = jnp.where(counted, window_loss(logits, labels, overlaps), 0)
        parts = jnp.split(losses, np.cumsum(plan.crop_counts[:-1]), axis=1)
        names = ("close_crops", "random_crops", "hard_negatives")
        return losses.mean(), dict(zip(names, map(jnp.mean, parts), strict=True))

    return loss_fn
