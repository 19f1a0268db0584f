"""A small run of each task, with random weights."""

import jax
import numpy as np
from flax import nnx

from jaxvision import training
from jaxvision.detection.detr import DetrSpec
from jaxvision.detection.localizer import LocalizerSpec
from jaxvision.detection.rcnn import RcnnSpec
from jaxvision.detection.sliding_window import WindowSpec
from jaxvision.detection.yolo import YoloSpec
from jaxvision.faces import FacesSpec
from jaxvision.landmarks import KeypointSchema, LandmarksSpec
from jaxvision.models.detection.detr import Sizes
from jaxvision.run import Run
from jaxvision.style import StyleSpec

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
_TINY = {"classes": tuple(CLASSES), "backbone": "tiny"}
_RCNN = _TINY | {
    "normalized": False,
    "width": 8,
    "pooled_size": 2,
    "head_width": 8,
    "proposals": 10,
    "proposals_per_level": 30,
    "max_detections": 10,
}
_SEARCHING = _RCNN | {"image_size": (32, 64), "stages": 1, "strides": (4,)}
SPECS = {
    "yolo": YoloSpec(
        **_TINY,
        image_size=(64, 96),
        stages=2,
        strides=(8,),
        anchors=(((24, 30), (40, 28)),),
        neck_width=16,
        neck_depth=1,
        voting=True,
    ),
    "detr": DetrSpec(
        **_TINY, image_size=(32, 64), keeps_shape=False, stages=2, sizes=Sizes(8, 8, 2, 1, 5)
    ),
    "localizer": LocalizerSpec(**_TINY, image_size=(32, 32)),
    "sliding-window": WindowSpec(
        classes=tuple(CLASSES), image_size=(32, 48), window=32, window_shapes=((20, 24),)
    ),
    "rcnn": RcnnSpec(**_SEARCHING, kind="rcnn"),
    "fast-rcnn": RcnnSpec(**_SEARCHING, kind="fast-rcnn"),
    "faster-rcnn": RcnnSpec(
        **_RCNN,
        kind="faster-rcnn",
        keeps_shape=True,
        image_size=(60, 100),
        strides=(16, 32, 64),
        anchors=(((20, 24),), ((40, 30),), ((60, 50),)),
    ),
    "landmarks": LandmarksSpec(backbone="resnet18", stages=3, image_size=(32, 32), anatomy=ANATOMY),
    "faces": FacesSpec(backbone="tiny", stages=1, image_size=32, embedding_size=8),
    "style": StyleSpec(width=4, depth=1),
}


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
    spec, run = SPECS[task], Run.new(folder, task)
    model = spec.build_model()
    _stir(model)
    run.use_network(spec)
    training.save_imported(run, model, FIGURES)
