"""Deriving a plan from the data, the devices and the time allowed.

The backbone is most of the work here as in YOLO, so the canvas, the stages and the anchors follow
the same rules. What is left is to size the pyramid, the box head and the numbers of regions.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxvision.backend import on_cpu
from jaxvision.config.detection import RegionsConfig
from jaxvision.data import Dataset
from jaxvision.detection.defaults import derive_anchors, derive_basics, earlier_plan
from jaxvision.detection.plan import DetectorPlan
from jaxvision.detection.rcnn.plan import RcnnPlan

_MANY_CLASSES = 20
_PROPOSALS_AN_OBJECT, _SAMPLES_AN_OBJECT = 6, 3


class _Sizes(NamedTuple):
    """Faster R-CNN's two counts are floors, which grow with the objects in an image."""

    width: int
    pooled_size: int
    proposals: int
    sampled_regions: int


# R-CNN pays a pass of the backbone for each region, on a crop of 16 times the pooled size.
_ON_CPU = {
    "rcnn": _Sizes(128, 4, 192, 16),
    "fast-rcnn": _Sizes(128, 5, 512, 64),
    "faster-rcnn": _Sizes(128, 5, 48, 32),
}
_ON_ACCELERATOR = {
    "rcnn": _Sizes(128, 8, 1000, 32),
    "fast-rcnn": _Sizes(192, 7, 2000, 128),
    "faster-rcnn": _Sizes(192, 7, 304, 128),
}


def _for_objects(train: Dataset, quantile: float, each: int, least: int, most: int) -> int:
    """`each` for every object of a full image. One crowded image does not set the cost."""
    objects = np.quantile([len(example.labels) for example in train], quantile)
    return int(np.clip(8 * np.ceil(each * objects / 8), least, most))


def _sizes(kind: str, config: RegionsConfig, train: Dataset, finest: int) -> _Sizes:
    sizes = (_ON_CPU if on_cpu() else _ON_ACCELERATOR)[kind]
    if on_cpu() and finest <= 8:  # Four times the cells to pay for.
        sizes = sizes._replace(width=64, pooled_size=7)
    if kind == "faster-rcnn":
        sizes = sizes._replace(
            proposals=_for_objects(train, 0.99, _PROPOSALS_AN_OBJECT, sizes.proposals, 2000),
            sampled_regions=_for_objects(
                train, 0.9, _SAMPLES_AN_OBJECT, sizes.sampled_regions, 512
            ),
        )
    return _Sizes(*(getattr(config, name, None) or x for name, x in sizes._asdict().items()))


def _for_crops(config: RegionsConfig, train: Dataset, val: Dataset) -> DetectorPlan:
    """A CPU's small crops would leave the last stage only 2 x 2 cells."""
    frozen = 4 if config.frozen_stages is None else config.frozen_stages
    batch = config.batch_size or 4 * jax.device_count()
    config = dataclasses.replace(config, frozen_stages=frozen, batch_size=batch)
    return derive_basics(config, train, val, strides=(16,), stages=3 if on_cpu() else 4, mosaic=0)


def _for_imported(config: RegionsConfig, train: Dataset, val: Dataset) -> DetectorPlan:
    """A detector that is trained already needs few images, a larger canvas and a gentle rate."""
    side, batch = (320, 2) if on_cpu() else (800, 8)
    derived_side = max(derive_basics(config, train, val).image_size)
    config = dataclasses.replace(
        config,
        image_size=config.image_size or max(side, derived_side),
        batch_size=config.batch_size or batch * jax.device_count(),
        learning_rate=config.learning_rate or 3e-4,
    )
    return derive_basics(config, train, val, mosaic=0)


def _basics_and_anchors(
    kind: str, config: RegionsConfig, train: Dataset, val: Dataset
) -> tuple[DetectorPlan, tuple]:
    """An image's selective search proposals would not fit a mosaic."""
    if kind == "rcnn":
        return _for_crops(config, train, val), ()
    if kind == "fast-rcnn":
        basics = derive_basics(config, train, val, mosaic=0)
        return dataclasses.replace(basics, strides=basics.strides[:1]), ()
    if (earlier := earlier_plan(config)) and not earlier["normalized"]:
        return _for_imported(config, train, val), earlier["anchors"]
    basics = derive_basics(config, train, val)
    return basics, derive_anchors(config, train, basics)


def derive_plan(kind: Any, config: RegionsConfig, train: Dataset, val: Dataset) -> RcnnPlan:
    basics, anchors = _basics_and_anchors(kind, config, train, val)
    sizes = _sizes(kind, config, train, basics.strides[0])
    head_width = (128 if len(train.classes) < _MANY_CLASSES else 256) if on_cpu() else 512
    return RcnnPlan(
        **vars(basics),
        **sizes._asdict(),
        kind=kind,
        anchors=anchors,
        normalized=True,
        head_width=config.head_width or head_width,
        proposals_per_level=4 * sizes.proposals,
        max_detections=max(100, 2 * basics.pad_size),
    )
