"""`jaxvision train localizer`."""

from typing import Any

import numpy as np

from jaxvision import data, training
from jaxvision.config.detection import LocalizerConfig
from jaxvision.data.backgrounds import BACKGROUND_SHARE, refuse_changed_backgrounds
from jaxvision.data.batches import CACHE_BYTES
from jaxvision.detection.localizer.evaluation import crops_of, validation_figures
from jaxvision.detection.localizer.objective import make_loss
from jaxvision.detection.localizer.plan import LocalizerPlan, derive_plan
from jaxvision.detection.predictor import Detector
from jaxvision.detection.training_data import describe_data, open_training_data
from jaxvision.models.locator import Localizer
from jaxvision.run import Clock, Run
from jaxvision.training.budget import SAVING_STEPS


def _validation(plan: LocalizerPlan, val: data.Dataset) -> training.Validation:
    canvases = data.Canvases(val, plan.image_size, cache_bytes=CACHE_BYTES // 4)
    canvases.preload()
    crops = crops_of(val, plan.image_size)

    def measure(model: Localizer) -> dict[str, Any]:
        detector = Detector(model, plan.classes, plan.image_size, max_detections=1)
        return validation_figures(detector, canvases, crops)

    cost = 2 * len(val) / plan.batch_size + SAVING_STEPS
    return training.Validation(measure, "mean_iou", cost=cost, images=len(val))


def _summary(plan: LocalizerPlan, train: data.Dataset, val: data.Dataset) -> str:
    lines = [describe_data(train, val), plan.describe()]
    if several := sum((~example.crowd).sum() > 1 for example in train):
        lines.insert(1, f"  {several} images have several objects, of which the largest counts")
    return "\n".join(lines)


def train(config: LocalizerConfig, run: Run, clock: Clock) -> None:
    train_set, val_set = open_training_data(config, run, clock)
    plan = run.settle_plan(config, LocalizerPlan, lambda config: derive_plan(config, train_set))
    refuse_changed_backgrounds(run, config.backgrounds)
    examples = data.Canvases(train_set, plan.image_size)
    examples.preload()
    blank = examples[0]._replace(labels=np.full_like(examples[0].labels, -1))
    shapes = train_set.image_sizes()
    backgrounds = data.Backgrounds(train_set, shapes, plan.image_size, config.backgrounds)
    weights = training.backbone_weights(config, plan.backbone, clock)
    training.fit_run(
        run,
        config,
        clock,
        summary=_summary(plan, train_set, val_set),
        model=plan.build_model(weights=weights, seed=config.seed),
        loss_fn=make_loss(plan),
        learning_rate=plan.learning_rate,
        batches=backgrounds.mixed_into(examples, blank, plan.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / (1 - BACKGROUND_SHARE) / plan.batch_size,
        validation=_validation(plan, val_set),
    )
