"""AP and the calibrated score threshold, from the detector that a user will get."""

from collections.abc import Sequence
from typing import Any

from jaxvision import data, models, training
from jaxvision.detection.evaluation import EVALUATION_THRESHOLDS
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.detection.rcnn.predictor import make_detector
from jaxvision.detection.validation import validation_figures
from jaxvision.inference import Prepared
from jaxvision.models.detection.rcnn import Proposed
from jaxvision.training.budget import SAVING_STEPS


def _inputs(plan: RcnnPlan, example: Any) -> Any:
    return Proposed(example.labelled.images, example.proposals) if plan.searches else example.images


def _cost_in_steps(plan: RcnnPlan, images: int) -> float:
    """A forward pass takes less than a step, but R-CNN's is over all proposals, not a sample."""
    share = 0.8 if plan.frozen_stages == plan.stages else 0.4
    crops = plan.proposals / plan.sampled_regions if plan.kind == "rcnn" else 1
    return share * crops * images / plan.batch_size + SAVING_STEPS


def make_validation(
    plan: RcnnPlan, canvases: data.Canvases, examples: Sequence[Any]
) -> training.Validation:
    def measure(model: models.FastRcnn) -> dict[str, Any]:
        prepared = (
            Prepared(_inputs(plan, examples[index]), canvases.letterbox(index))
            for index in range(len(canvases))
        )
        found = make_detector(plan, model).stream_prepared(prepared, **EVALUATION_THRESHOLDS)
        return validation_figures(canvases.dataset, list(found))

    cost = _cost_in_steps(plan, len(canvases))
    return training.Validation(measure, score="ap", cost=cost, images=len(canvases))
