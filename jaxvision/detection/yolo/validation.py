"""Validation loss, AP and the calibrated score threshold, from one pass of the network."""

from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from jaxvision import data, models, training
from jaxvision.detection.evaluation import EVALUATION_THRESHOLDS
from jaxvision.detection.predictor import Detections, suppress, unpad
from jaxvision.detection.validation import validation_figures
from jaxvision.detection.yolo.objective import ImageLosses, image_losses
from jaxvision.detection.yolo.plan import YoloPlan
from jaxvision.training.budget import SAVING_STEPS


@partial(jax.jit, static_argnums=(0, 1))
def _run_batch(
    plan: YoloPlan, graph: Any, weights: dict, batch: data.Batch
) -> tuple[Detections, ImageLosses]:
    model = nnx.merge(graph, weights)
    rows = model(batch.images)
    candidates = model.decode(batch.images, rows)
    found = suppress(candidates, plan.max_detections, EVALUATION_THRESHOLDS)
    return found, image_losses(plan, model, rows, batch)


def _measure(plan: YoloPlan, canvases: data.Canvases, model: models.Yolo) -> dict[str, Any]:
    graph, state = nnx.split(model)
    weights, detections, loss, positives = nnx.to_pure_dict(state), [], 0.0, 0.0
    for indices, batch in data.batches_in_order(canvases, plan.batch_size):
        padded, losses = jax.device_get(_run_batch(plan, graph, weights, batch))
        for index, *row in zip(indices, *padded, strict=False):
            detections.append(unpad(Detections(*row), canvases.letterbox(index)))
        loss += float(np.sum(losses.terms, axis=0)[: len(indices)].sum())
        positives += float(losses.positives[: len(indices)].sum())
    figures = validation_figures(canvases.dataset, detections)
    return {"loss": loss / max(positives, len(canvases)), **figures}


def make_validation(plan: YoloPlan, canvases: data.Canvases) -> training.Validation:
    # A forward pass takes less than a step, by more the more of the network is trained.
    share = 0.8 if plan.frozen_stages == plan.stages else 0.4
    cost = share * len(canvases) / plan.batch_size + SAVING_STEPS
    measure = partial(_measure, plan, canvases)
    return training.Validation(measure, score="ap", cost=cost, images=len(canvases))
