"""A small run of each task, with random weights."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
from flax import nnx

from jaxvision import tasks, training
from jaxvision.config.run import Run
from jaxvision.data import Dataset, load

CLASSES = ["pedestrian", "car", "motorcycle"]
FIGURES = {
    "score_threshold": 0.02,
    "false_accept_rate": 0.01,
    "threshold": 0.7,
    "threshold_decay": 0.3,
}


def _config(task, **settings):
    return tasks.TASKS[task].config(data="synthetic", out=Path(), epochs=1, **settings)


def _scenes() -> Dataset:
    return load("synthetic", "test")[:6]


def _yolo():
    from jaxvision.data import Augmentation
    from jaxvision.detection.yolo.plan import YoloPlan

    return YoloPlan(
        classes=tuple(CLASSES),
        image_size=(64, 96),
        pad_size=5,
        backbone="tiny",
        stages=2,
        frozen_stages=0,
        strides=(8,),
        anchors=(((24.0, 30.0), (40.0, 28.0)),),
        neck_width=16,
        neck_depth=1,
        assignment="textbook",
        loss="textbook",
        batch_size=4,
        learning_rate=0.0,
        augmentation=Augmentation(),
    )


def _faces():
    from jaxvision.faces.importing import _PLAN

    return dataclasses.replace(_PLAN, backbone="tiny", stages=1, image_size=32, embedding_size=8)


def _style():
    from jaxvision.style.one_pass.plan import derive_plan

    return derive_plan(_config("style", style=(Path(),), backbone="tiny"))


PLANS = {"yolo": _yolo, "faces": _faces, "style": _style}


def _stir(model):
    """New heads give nearly equal scores, whose order rounding would decide."""
    rng = np.random.default_rng(0)

    def stirred(x):
        deviation = 1 / np.sqrt(np.prod(x.shape[:-1])) if x.ndim > 1 else 0.1
        return np.asarray(x) + rng.normal(0, deviation, x.shape).astype(x.dtype)

    nnx.update(model, jax.tree.map(stirred, nnx.state(model, nnx.Param)))


def write_run(task, folder):
    plan, run = PLANS[task](), Run.new(folder, task)
    model = plan.build_model()
    _stir(model)
    if task == "faces":
        model.whitening.covariance.set_value(
            np.cov(np.random.default_rng(0).random((8, 12))).astype(np.float32)
        )
    run.set_plan(plan)
    training.save_imported(run, model, FIGURES)
