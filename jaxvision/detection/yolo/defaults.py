"""Deriving a YOLO plan from the data, the devices and the time allowed."""

from jaxvision.config.detection import YoloConfig
from jaxvision.data import Dataset
from jaxvision.detection.defaults import derive_anchors, derive_basics
from jaxvision.detection.yolo.plan import YoloPlan


def derive_plan(config: YoloConfig, train: Dataset, val: Dataset) -> YoloPlan:
    basics = derive_basics(config, train, val, strides=config.strides, mosaic=config.mosaic)
    return YoloPlan(
        **vars(basics),
        anchors=derive_anchors(config, train, basics, config.anchors),
        neck_width=64 if config.backbone == "tiny" else 128,
        neck_depth=3 if len(basics.strides) == 1 else 2,
        assignment=config.assignment,
        loss=config.loss,
    )
