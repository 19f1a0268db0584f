"""`jaxvision train sliding-window`."""

from typing import Any

from jaxvision import data, training
from jaxvision.config.detection import SlidingWindowConfig
from jaxvision.detection.evaluation import EVALUATION_THRESHOLDS
from jaxvision.detection.sliding_window.defaults import derive_plan
from jaxvision.detection.sliding_window.objective import make_loss
from jaxvision.detection.sliding_window.plan import WindowPlan
from jaxvision.detection.sliding_window.predictor import WindowDetector
from jaxvision.detection.training_data import describe_data, open_training_data, preloaded_canvases
from jaxvision.detection.validation import validation_figures
from jaxvision.inference import Prepared
from jaxvision.models.sliding import SlidingClassifier
from jaxvision.run import Clock, Run
from jaxvision.training.budget import SAVING_STEPS

_WINDOWS_PER_CROP = 120
"""Sliding over this many windows takes about as long as training on one crop."""


def _make_validation(plan: WindowPlan, canvases: data.Canvases) -> training.Validation:
    def measure(model: SlidingClassifier) -> dict[str, Any]:
        prepared = (Prepared(one.images, canvases.letterbox(i)) for i, one in enumerate(canvases))
        found = WindowDetector(plan, model).stream_prepared(prepared, **EVALUATION_THRESHOLDS)
        return validation_figures(canvases.dataset, list(found))

    steps = len(canvases) * plan.windows_slid / (_WINDOWS_PER_CROP * plan.crops * plan.batch_size)
    return training.Validation(measure, score="ap", cost=steps + SAVING_STEPS, images=len(canvases))


def train(config: SlidingWindowConfig, run: Run, clock: Clock) -> None:
    train_set, val_set = open_training_data(config, run, clock)
    plan = run.settle_plan(
        config, WindowPlan, lambda config: derive_plan(config, train_set, val_set)
    )
    val_set = val_set[:: plan.validate_every].with_problems(val_set.problems)
    examples, held_out = preloaded_canvases(train_set, val_set, plan.image_size, plan.pad_size)
    training.fit_run(
        run,
        config,
        clock,
        summary=f"{describe_data(train_set, val_set)}\n{plan.describe()}",
        model=plan.build_model(seed=config.seed),
        loss_fn=make_loss(plan),
        learning_rate=plan.learning_rate,
        batches=data.shuffled_batches(examples, plan.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / plan.batch_size,
        validation=_make_validation(plan, held_out),
    )
