"""The YOLO task: its spec, its loss on a batch, and its recipe."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data, losses, models, ops, training
from jaxvision.backend import on_cpu
from jaxvision.config.backbones import BackboneKind
from jaxvision.config.detection import YoloConfig
from jaxvision.data.letterbox import Letterbox
from jaxvision.detection.defaults import (
    NECK_COST,
    Basics,
    DetectorSpec,
    DetectorTraining,
    derive_anchors,
    derive_basics,
    describe_plan,
    most_views,
    storing_pays,
)
from jaxvision.detection.evaluation import evaluate
from jaxvision.detection.predictor import Detector, predict, score_threshold_in, suppress
from jaxvision.detection.recipes import (
    average_precision,
    forward_cost,
    open_training_data,
    preloaded_canvases,
    summarize,
    validation,
)
from jaxvision.training.step import Metrics

__all__ = ["YoloSpec", "evaluate", "load", "make_recipe", "predict", "train", "validation"]

_BACKBONE = "mobilenetv3"
_ASSIGNMENTS = {"nearby": ops.assign_nearby, "textbook": ops.assign_best_anchor}


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloSpec(DetectorSpec):
    """Builds a `models.Yolo`, which describes these fields, and its `Detector`."""

    neck_width: int = 128
    neck_depth: int = 3
    reach: float = 4.0
    voting: bool = False
    """Whether box voting refines the boxes that NMS keeps."""

    def build(self, backbone: Any, rngs: nnx.Rngs) -> models.Yolo:
        sizes: dict = {"reach": self.reach, "width": self.neck_width, "depth": self.neck_depth}
        return models.Yolo(
            backbone, len(self.classes), self.anchors, self.strides, **sizes, rngs=rngs
        )

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> Detector:
        limits: dict = {
            "score_threshold": score_threshold_in(metrics),
            "max_detections": self.max_detections,
            "voting": self.voting,
        }
        return Detector(model, self.classes, self.image_size, **limits)

    def class_axes(self) -> dict[str, training.ClassAxis]:
        row = *range(5), *self.classes
        return {
            f"heads.{scale}.{name}": training.ClassAxis(-1, [*itertools.product(anchors, row)])
            for scale, anchors in enumerate(self.anchors)
            for name in ("projection", "bias")
        }


load, train = YoloSpec.load, training.train


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloTraining(DetectorTraining):
    assignment: str
    loss: str
    views: int = 0


def _in_a_crowd(grid: ops.AnchorGrid, batch: data.Batch) -> Array:
    """Marks the anchors whose cell's centre lies in a crowd region, where no answer is wrong."""
    slots = grid.slots()
    x, y = ((slots.cell + 0.5) * slots.cell_size).T
    x1, y1, x2, y2 = jnp.unstack(batch.boxes[..., None], axis=-2)
    is_crowd = (batch.crowd & (batch.labels >= 0))[..., None]
    return (is_crowd & (x1 <= x) & (x < x2) & (y1 <= y) & (y < y2)).any(axis=-2)


@dataclasses.dataclass(frozen=True)
class _Objective:
    """YOLO's loss from a batch's boxes on: assignment, targets, and the array loss."""

    settings: YoloTraining
    array_loss: Callable

    def sums(
        self, model: models.Yolo, rows: Array, batch: data.Batch
    ) -> tuple[Metrics, Array, Array]:
        """Gives each image's loss terms, its positive anchors, and its objects that got none."""
        grid, labels = model.grid(batch.images), jnp.where(batch.crowd, -1, batch.labels)
        matches = _ASSIGNMENTS[self.settings.assignment](grid, batch.boxes, labels)
        targets = ops.encode_slots(
            grid, batch.boxes, labels, matches, num_classes=model.num_classes
        )
        ignored = _in_a_crowd(grid, batch) & (matches < 0)
        terms = self.array_loss(rows, targets, ignored, kind=self.settings.loss)
        named = terms._asdict() if hasattr(terms, "_asdict") else {"total": terms}
        return named, targets[..., 0].sum(axis=-1), ops.count_unplaced(matches, labels)

    def __call__(self, model: models.Yolo, batch: data.Batch, keys: Array) -> tuple[Array, Metrics]:
        batch = data.augment(keys, batch, settings=self.settings.augmentation)
        return self._mean(model, model(batch.images), batch)

    def staged(self) -> training.StagedLoss:
        """Gives the same loss in the stages that let training store the backbone's features."""
        return training.StagedLoss(
            augment=partial(data.augment, settings=self.settings.augmentation),
            trunk=lambda model: model.trunk(),
            head=lambda model, x, batch: self._mean(model, model.head(batch.images, x), batch),
            views=self.settings.views,
        )

    def _mean(self, model: models.Yolo, rows: Array, batch: data.Batch) -> tuple[Array, Metrics]:
        terms, positives, unplaced = self.sums(model, rows, batch)
        # At least one positive an image, so that a batch of background has a usual loss.
        count = jnp.maximum(training.device_mean(positives.mean()), 1)
        means = {name: term.mean() / count for name, term in terms.items()}
        logged = means | {"unplaced_per_image": unplaced.astype(jnp.float32).mean()}
        return jnp.asarray(sum(means.values())), logged


def _detect_with_loss(
    settings: tuple, model: models.Yolo, batch: data.Batch, **thresholds: Array
) -> tuple:
    (limit, voting, objective), rows = settings, model(batch.images)
    terms, positives, _ = objective.sums(model, rows, batch)
    return (
        suppress(model.decode(batch.images, rows), limit, thresholds, voting),
        sum(terms.values()),
        positives,
    )


class _DetectorWithLoss(Detector):
    """Takes labelled images, and gives their loss too from the same pass of the network."""

    def __init__(self, spec: YoloSpec, objective: _Objective, model: Any, _: dict) -> None:
        super().__init__(model, spec.classes, spec.image_size)
        self.use_program(_detect_with_loss, (spec.max_detections, spec.voting, objective))

    def finish(self, outputs: tuple, context: Letterbox) -> Any:
        return super().finish(outputs[0], context), *outputs[1:]


def _loss_and_precision(detector: Detector, dataset: data.Dataset, results: list) -> dict[str, Any]:
    found, sums, positives = zip(*results, strict=True)
    loss = float(sum(sums) / max(sum(positives), len(dataset)))
    return {"loss": loss, **average_precision(detector, dataset, list(found))}


def _neck_width(kind: BackboneKind, basics: Basics) -> int:
    """Chooses a narrow neck where a wide one would take most of a CPU's time at each step."""
    stages, frozen = basics.network["stages"], basics.training.frozen_stages
    is_most = on_cpu() and kind.training_cost(stages, frozen, head=0) < 3 * NECK_COST
    return 128 if kind.pretrained and not is_most else 64


def derive(
    request: training.Request[YoloConfig], train: data.Dataset, val: data.Dataset
) -> tuple[YoloSpec, YoloTraining]:
    config, earlier = request.config, request.earlier(YoloSpec)
    backbone, kind = request.choose_backbone(_BACKBONE)
    asked: dict = {"strides": config.strides, "mosaic": config.mosaic}
    basics = derive_basics(request, train, val, backbone=backbone, learns_fast=True, **asked)
    width, depth = _neck_width(kind, basics), 3 if len(basics.network["strides"]) == 1 else 2
    spec = YoloSpec(
        **basics.network,
        anchors=derive_anchors(request, train, basics, config.anchors),
        max_detections=max(300, 2 * basics.training.pad_size),
        neck_width=earlier.neck_width if earlier else width,
        neck_depth=earlier.neck_depth if earlier else depth,
        reach=1.0 if config.assignment == "textbook" else 4.0,
        voting=config.assignment == "nearby",  # It trains several anchors on each object.
    )
    pays = storing_pays(kind, spec.stages, basics.training.frozen_stages)
    views = most_views(config, pays)
    return spec, YoloTraining(
        **vars(basics.training), assignment=config.assignment, loss=config.loss, views=views
    )


def _describe_anchors(spec: YoloSpec) -> list[str]:
    return [
        f"anchors at stride {stride}: " + ", ".join(f"{w:.0f} x {h:.0f}" for w, h in anchors)
        for stride, anchors in zip(spec.strides, spec.anchors, strict=True)
    ]


def _report_unplaced(folder: Path) -> str | None:
    rows = [row for row in training.read_log(folder) if row["split"] == "train"]
    if not any(rates := [row.get("unplaced_per_image", 0) for row in rows]):
        return None
    rate = np.average(rates, weights=np.diff([0, *(row["step"] for row in rows)]))
    return (
        f"{1000 * rate:.1f} objects in 1,000 training images found no free anchor; "
        "more --anchors or finer --strides make room."
    )


def make_recipe(request: training.Request[YoloConfig]) -> training.Recipe:
    train, val = open_training_data(request)
    spec, settings = request.plan(YoloSpec, YoloTraining, lambda: derive(request, train, val))
    examples, held_out = preloaded_canvases(train, val, spec.image_size, settings.pad_size)
    objective = _Objective(settings, request.loss or losses.yolo_loss)
    return request.recipe(
        spec,
        settings,
        summary=summarize(train, val, describe_plan(spec, settings, _describe_anchors(spec))),
        loss_fn=objective.staged() if settings.views else objective,
        frozen=training.first_stages(settings.frozen_stages),
        batches=data.shuffled_batches(examples, settings.batch_size, seed=request.config.seed),
        steps_per_epoch=len(examples) / settings.batch_size,
        validation=validation(
            partial(_DetectorWithLoss, spec, objective),
            held_out,
            cost=forward_cost(spec, settings),
            inputs=held_out.__getitem__,
            measure=_loss_and_precision,
        ),
        closing_remark=_report_unplaced,
    )
