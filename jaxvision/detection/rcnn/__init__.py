"""The tasks `rcnn`, `fast-rcnn` and `faster-rcnn`."""

import copy
from typing import Any

from jaxvision import data, losses, training
from jaxvision.config.detection import RegionsConfig
from jaxvision.data.proposals import cached_selective_search
from jaxvision.detection import evaluation
from jaxvision.detection.defaults import describe_plan
from jaxvision.detection.predictor import Detector, predict
from jaxvision.detection.rcnn.defaults import RcnnTraining, derive
from jaxvision.detection.rcnn.examples import SearchedCanvases, within_time
from jaxvision.detection.rcnn.objective import make_loss
from jaxvision.detection.rcnn.predictor import RcnnSpec, SearchingDetector
from jaxvision.detection.recipes import (
    forward_cost,
    open_training_data,
    preloaded_canvases,
    summarize,
    validation,
)
from jaxvision.models.detection.rcnn import Proposed
from jaxvision.run import Run

__all__ = ["RcnnSpec", "evaluate", "load", "make_recipe", "predict", "train"]

load, train = RcnnSpec.load, training.train


def _describe_head(spec: RcnnSpec, settings: RcnnTraining) -> list[str]:
    strides = ", ".join(map(str, spec.strides))
    source = "selective search" if spec.searches else f"{len(spec.anchors[0])} anchors a cell"
    return [
        f"FPN: width {spec.width} at stride {strides}; box head: width {spec.head_width}",
        f"{spec.proposals} proposals from {source}, {settings.sampled_regions} regions sampled",
    ]


def _validation(
    spec: RcnnSpec, settings: RcnnTraining, canvases: data.Canvases
) -> training.Validation:
    # R-CNN's backbone runs on all proposals here, and in training only on a sample.
    crops = spec.proposals / settings.sampled_regions if spec.kind == "rcnn" else 1
    cost = crops * forward_cost(spec, settings)
    if not spec.searches:
        return validation(spec.predictor, canvases, cost=cost)
    searched = SearchedCanvases(canvases, spec.proposals)

    def inputs(index: int) -> Proposed:
        return Proposed(canvases[index].images, searched[index].proposals)

    return validation(spec.predictor, canvases, cost=cost, inputs=inputs)


def make_recipe(request: training.Request[RegionsConfig]) -> training.Recipe:
    config, sets = request.config, open_training_data(request)
    spec, settings = request.plan(RcnnSpec, RcnnTraining, lambda: derive(request, *sets))
    train, val = within_time(spec, *sets, config.time_allowed)
    canvases, held_out = preloaded_canvases(train, val, spec.image_size, settings.pad_size)
    examples = SearchedCanvases(canvases, spec.proposals) if spec.searches else canvases
    lines = describe_plan(spec, settings, _describe_head(spec, settings))
    if len(train) + len(val) < sum(map(len, sets)):
        lines.insert(0, f"there is time for only {len(train)} and {len(val)} of them")
    return request.recipe(
        spec,
        settings,
        summary=summarize(*sets, lines),
        loss_fn=make_loss(spec, settings, request.loss or losses.rcnn_loss),
        frozen=training.first_stages(settings.frozen_stages),
        muon=("head.first", "head.second") if settings.muon_for_box_head else (),
        batches=data.shuffled_batches(examples, settings.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / settings.batch_size,
        validation=_validation(spec, settings, held_out),
    )


def evaluate(detector: Detector, run: Run, source: Any, split: str | None) -> dict[str, Any]:
    """Scores a split with cached proposals, since a data set comes round again."""
    if isinstance(detector, SearchingDetector):
        detector = copy.copy(detector)
        detector.search = cached_selective_search
    return evaluation.evaluate(detector, run, source, split)
