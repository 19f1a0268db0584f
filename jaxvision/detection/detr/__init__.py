"""The DETR task: fine-tuning the last layers of its decoder, on stored features where that pays."""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxvision import data, losses, models, ops, training
from jaxvision.config.detection import DetrConfig
from jaxvision.detection.detr.defaults import (
    MOST_KEPT,
    DetrTraining,
    derive,
    detect_on_canvases,
    source_of,
    step_cost,
    trunk_cost,
)
from jaxvision.detection.detr.predictor import DetrSpec
from jaxvision.detection.evaluation import evaluate
from jaxvision.detection.predictor import predict
from jaxvision.detection.recipes import (
    average_precision,
    open_training_data,
    preloaded_canvases,
    summarize,
)
from jaxvision.training.checkpoints import checksum, to_arrays, weights_of
from jaxvision.training.step import Metrics

__all__ = ["DetrSpec", "evaluate", "load", "make_recipe", "predict"]

load = DetrSpec.load

_SAVING_STEPS = 40
"""The two checkpoints that follow a validation take about as long as this many steps."""


def _in_a_crowd(boxes: Array, targets: Array, is_crowd: Array) -> Array:
    """Marks the queries whose box's centre lies in a crowd region, where no answer is wrong."""
    offsets = jnp.abs(boxes[:, :, None, :2] - targets[:, None, :, :2])
    return (is_crowd[:, None] & (2 * offsets < targets[:, None, :, 2:]).all(axis=-1)).any(axis=-1)


def _loss_on_features(
    layers: int, array_loss: Callable, model: models.Detr, features: Any, batch: data.Batch
) -> tuple[Array, Metrics]:
    (logits, boxes), (_, height, width, _) = model.head(layers, features), batch.images.shape
    targets = ops.convert_boxes(batch.boxes, source="xyxy", target="cxcywh")
    targets /= np.array([width, height, width, height], np.float32)
    labels = jnp.where(batch.crowd, -1, batch.labels)
    ignored = _in_a_crowd(boxes, targets, batch.crowd & (batch.labels >= 0))
    terms = array_loss(logits, boxes, labels, targets, ignored)
    named = terms._asdict() if hasattr(terms, "_asdict") else {"total": terms}
    objects = jnp.maximum(training.device_mean((labels >= 0).sum(axis=-1).mean()), 1)
    means = {name: x.mean() / (1 if name == "classes" else objects) for name, x in named.items()}
    return jnp.asarray(sum(means.values())), means


def _first_model(source: tuple[DetrSpec, models.Detr], start_from: tuple[str, ...]) -> models.Detr:
    """Gives the source network, with a copy of one of its logits for each of the new classes."""
    spec, model = source
    logits = [*map(spec.classes.index, start_from), -1]
    for variable in (model.classifier.kernel, model.classifier.bias):
        variable.set_value(jnp.asarray(np.asarray(variable[...])[..., logits]))
    return model


def _validation(
    spec: DetrSpec, settings: DetrTraining, held_out: data.Canvases
) -> training.Validation:
    layers = settings.trained_layers

    @lru_cache(maxsize=1)
    def features_by_weights(_: int) -> dict:
        """Keeps the images' features for as long as the trunk's checksum stays the same."""
        return {}

    def measure(model: models.Detr) -> dict[str, Any]:
        detector, trunk = spec.predictor(model, {}), to_arrays(weights_of(model.trunk(layers)))
        features = features_by_weights(int(checksum(trunk)))
        outputs = detect_on_canvases(model, layers, held_out, features)
        found = [
            detector.finish((boxes, p.max(axis=-1), p.argmax(axis=-1)), held_out.letterbox(index))
            for index, (boxes, p) in enumerate(outputs)
        ]
        return average_precision(detector, held_out.dataset, found)

    image = trunk_cost(spec.image_size)
    step = settings.batch_size * (step_cost(layers) + image * (not settings.views))
    # Validating the start leaves the trunk's features for the later validations.
    work = len(held_out) * step_cost(layers) / 3 + max(len(held_out) - MOST_KEPT, 0) * image
    cost = work / step + _SAVING_STEPS
    return training.Validation(measure, "ap", cost=cost, images=len(held_out))


def _frozen(spec: DetrSpec, layers: int) -> tuple[str, ...]:
    return "encoder", "queries", *(f"decoder.{i}" for i in range(spec.sizes.layers - layers))


def _describe(spec: DetrSpec, settings: DetrTraining) -> list[str]:
    (height, width), pairs = spec.image_size, zip(spec.classes, settings.start_from, strict=True)
    new = ", ".join(f"{name} from {origin}" for name, origin in pairs if name != origin)
    return [
        f"image size {width} x {height}, batch {settings.batch_size}, pad size {settings.pad_size}",
        f"DETR: the last {settings.trained_layers} of {spec.sizes.layers} decoder layers train",
        *([f"new classes start: {new}"] if new else []),
        f"learning rate {settings.learning_rate:.2g}",
        settings.augmentation.describe(),
    ]


def make_recipe(request: training.Request[DetrConfig]) -> training.Recipe:
    train, val = open_training_data(request)
    source, seconds = cache(partial(source_of, request)), request.config.time_allowed
    spec, settings = request.plan(
        DetrSpec, DetrTraining, lambda: derive(request, train, val, source)
    )
    if seconds:  # An image takes several times as long as it does in the other detectors.
        val = val[:: math.ceil(len(val) / max(50, seconds / 3))]
    examples, held_out = preloaded_canvases(train, val, spec.image_size, settings.pad_size)
    layers = settings.trained_layers
    return request.recipe(
        spec,
        settings,
        first_model=lambda: _first_model(source(), settings.start_from),
        summary=summarize(train, val, _describe(spec, settings)),
        loss_fn=training.StagedLoss(
            augment=partial(data.augment, settings=settings.augmentation),
            trunk=lambda model: model.trunk(layers),
            head=partial(_loss_on_features, layers, request.loss or losses.set_loss),
            views=settings.views,
        ),
        optimizer=_optimizer(settings.learning_rate),
        frozen=_frozen(spec, layers),
        batches=data.shuffled_batches(examples, settings.batch_size, seed=request.config.seed),
        steps_per_epoch=len(examples) / settings.batch_size,
        validation=_validation(spec, settings, held_out),
        starts_trained=True,
    )


def _optimizer(learning_rate: float) -> optax.GradientTransformation:
    """Gives the original's: AdamW, with every gradient clipped to one small norm."""
    adam = optax.adamw(learning_rate, b2=0.99, weight_decay=1e-4)
    return optax.chain(optax.clip_by_global_norm(0.1), adam)
