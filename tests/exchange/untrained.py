"""A small run of each task, with random weights."""

import dataclasses
import importlib

import jax
import numpy as np
from flax import nnx

from jaxvision import training
from jaxvision.config.style import ObjectiveConfig
from jaxvision.data import Augmentation
from jaxvision.landmarks.schema import KeypointSchema
from jaxvision.run import Run

CLASSES = ["pedestrian", "car", "motorcycle"]
FIGURES = {
    "score_threshold": 0.02,
    "false_accept_rate": 0.01,
    "threshold": 0.7,
    "threshold_decay": 0.3,
}
ANATOMY = KeypointSchema(
    names=("a", "b"), mirror=None, eyes=None, template=((0.3, 0.4), (0.7, 0.4))
)
_USUAL = {
    "classes": CLASSES,
    "image_size": (64, 96),
    "backbone": "tiny",
    "stages": 2,
    "augmentation": Augmentation(),
}
_RCNN = {
    "image_size": (32, 64),
    "stages": 1,
    "strides": [4],
    "anchors": [[(12, 16)]],
    "width": 8,
    "pooled_size": 2,
    "head_width": 8,
    "proposals": 10,
    "proposals_per_level": 30,
    "max_detections": 10,
}
_AS_IMPORTED = {
    "kind": "faster-rcnn",
    "keeps_shape": True,
    "image_size": (60, 100),
    "stages": 4,
    "strides": [16, 32, 64],
    "anchors": [[(20, 24)], [(40, 30)], [(60, 50)]],
}
_PLANS = {
    "yolo": (
        "detection.yolo.plan.YoloPlan",
        {"strides": [8], "anchors": [[(24, 30), (40, 28)]], "neck_width": 16, "neck_depth": 1},
    ),
    "localizer": ("detection.localizer.plan.LocalizerPlan", {"image_size": (32, 32)}),
    "sliding-window": (
        "detection.sliding_window.plan.WindowPlan",
        {"image_size": (32, 48), "window": 32, "window_shapes": [(20, 24)]},
    ),
    "rcnn": ("detection.rcnn.plan.RcnnPlan", _RCNN | {"kind": "rcnn"}),
    "fast-rcnn": (
        "detection.rcnn.plan.RcnnPlan",
        _RCNN | {"kind": "fast-rcnn"},
    ),
    "faster-rcnn": ("detection.rcnn.plan.RcnnPlan", _RCNN | _AS_IMPORTED),
    "landmarks": (
        "landmarks.plan.LandmarksPlan",
        {"image_size": (32, 32), "backbone": "resnet18", "stages": 3, "anatomy": ANATOMY},
    ),
    "faces": (
        "faces.plan.FacesPlan",
        {
            "image_size": 32,
            "stages": 1,
            "embedding_size": 8,
            "loss": "all",
            "difference": "absolute",
        },
    ),
    "style": (
        "style.one_pass.plan.StylePlan",
        {"image_size": 32, "width": 4, "depth": 1, "objective": ObjectiveConfig()},
    ),
}


def _plan(task):
    """A field that has no default and is not given is 0, or empty."""
    path, given = _PLANS[task]
    module, name = f"jaxvision.{path}".rsplit(".", 1)
    kind, given = getattr(importlib.import_module(module), name), _USUAL | given
    needed = [
        f for f in dataclasses.fields(kind) if f.name in given or f.default is dataclasses.MISSING
    ]
    return kind(**{f.name: given[f.name] if f.name in given else f.type() for f in needed})


def _stir(model):
    """New heads give nearly equal scores, whose order rounding would decide."""
    rng = np.random.default_rng(0)

    def stirred(x):
        deviation = 1 / np.sqrt(np.prod(x.shape[:-1])) if x.ndim > 1 else 0.1
        return np.asarray(x) + rng.normal(0, deviation, x.shape).astype(x.dtype)

    nnx.update(model, jax.tree.map(stirred, nnx.state(model, nnx.Param)))
    if hasattr(model, "whitening"):
        model.whitening.covariance.set_value(np.float32(np.cov(rng.random((8, 12)))))


def write_run(task, folder):
    plan, run = _plan(task), Run.new(folder, task)
    model = plan.build_model()
    _stir(model)
    run.set_plan(plan)
    training.save_imported(run, model, FIGURES)
