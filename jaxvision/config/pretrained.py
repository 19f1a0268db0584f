"""The one table of pretrained models. It imports no JAX, so that listing them is instant."""

import os
from pathlib import Path
from typing import NamedTuple

from jaxvision.config.backbones import DETR_WEIGHTS, Published


class Pretrained(NamedTuple):
    """A model whose name stands wherever a run does. Its first use converts it into a run.

    `module` has `convert_published(path)`, which gives the spec, the network, and the metrics
    that validation would have stored.
    """

    task: str
    about: str
    licence: str
    megabytes: float
    weights: Published
    module: str
    includes: tuple[tuple[str, str], ...] = ()
    """Other pretrained models that its run holds, each after the name of its folder there."""


PRETRAINED: dict[str, Pretrained] = {
    "detr-resnet50": Pretrained(
        task="detr",
        about="DETR, a detector of COCO's 80 classes",
        licence="Apache-2.0",
        megabytes=167,
        weights=DETR_WEIGHTS,
        module="jaxvision.detection.detr.predictor",
    ),
    "yunet": Pretrained(
        task="yunet",
        about="Finds faces, with five points each",
        licence="MIT",
        megabytes=0.2,
        weights=Published(
            "opencv/face_detection_yunet",
            "face_detection_yunet_2023mar.onnx",
            "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        ),
        module="jaxvision.detection.yunet",
    ),
    "sface": Pretrained(
        task="faces",
        about="Tells people apart by their faces, which yunet finds",
        licence="Apache-2.0",
        megabytes=10.7,
        weights=Published(
            "opencv/face_recognition_sface",
            "face_recognition_sface_2021dec_int8bq.onnx",
            "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
        ),
        module="jaxvision.faces.sface",
        includes=(("alignment", "yunet"),),
    ),
}


def cache_folder() -> Path:
    """Gives the user's folder for what jaxvision can make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxvision"
