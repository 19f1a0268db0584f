"""Deriving the R-CNN family's settings from the data, the devices and the time allowed.

The backbone is most of the work here as in YOLO, so the canvas, the stages and the anchors follow
the same rules. What is left is to size the pyramid, the box head and the numbers of regions.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxvision import training
from jaxvision.backend import on_cpu
from jaxvision.config.detection import RegionsConfig
from jaxvision.data import Dataset
from jaxvision.detection.defaults import Basics, DetectorTraining, derive_anchors, derive_basics
from jaxvision.detection.rcnn.examples import searchable_images
from jaxvision.detection.rcnn.predictor import RcnnSpec

_SMALLEST_SEARCHED = 192
_MANY_CLASSES = 20
_PROPOSALS_AN_OBJECT, _SAMPLES_AN_OBJECT = 6, 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class RcnnTraining(DetectorTraining):
    sampled_regions: int
    muon_for_box_head: bool
    """For a head as wide as torchvision's, Muon would cost more than the rest of a step."""


class _Sizes(NamedTuple):
    """Default sizes. Faster R-CNN's two counts grow from these with the objects in an image."""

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
    """Counts `each` for every object of a full image, where one crowded image does not decide."""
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


def _with_defaults(request: training.Request, **defaults: Any) -> training.Request:
    """Fills in the options that the user left out."""
    given = vars(request.config) | {"frozen_stages": request.frozen_stages()}
    options = {name: defaults[name] if given[name] is None else given[name] for name in defaults}
    return dataclasses.replace(request, config=dataclasses.replace(request.config, **options))


def _for_crops(request: training.Request, train: Dataset, val: Dataset) -> Basics:
    """Derives R-CNN's basics. A CPU's small crops would leave the last stage only 2 x 2 cells."""
    frozen = 4 * request.choose_backbone()[1].pretrained
    request = _with_defaults(request, frozen_stages=frozen, batch_size=4 * jax.device_count())
    return derive_basics(request, train, val, strides=(16,), stages=3 if on_cpu() else 4, mosaic=0)


def _searchable(request: training.Request, train: Dataset, val: Dataset) -> training.Request:
    """Shrinks an accelerator's canvas, since selective search runs on the host all the same."""
    if on_cpu() or request.init or (seconds := request.config.time_allowed) is None:
        return request
    canvas = derive_basics(request, train, val).network["image_size"]
    share = searchable_images(canvas, seconds) / (len(train) + len(val))
    side = 32 * int(max(canvas) * share**0.5 / 32)
    return _with_defaults(request, image_size=min(max(canvas), max(side, _SMALLEST_SEARCHED)))


def _for_imported(request: training.Request, train: Dataset, val: Dataset) -> Basics:
    """Derives the basics for torchvision's trained network: a larger canvas and a gentle rate."""
    side, batch = (320, 2) if on_cpu() else (800, 8)
    derived = max(derive_basics(request, train, val).network["image_size"])
    side = derived if request.init and request.init.training else max(side, derived)
    sizes = {"image_size": side, "batch_size": batch * jax.device_count()}
    request = _with_defaults(request, frozen_stages=4, learning_rate=3e-4, **sizes)
    return derive_basics(request, train, val, mosaic=0)


def _basics_and_anchors(
    request: training.Request, train: Dataset, val: Dataset
) -> tuple[Basics, tuple]:
    kind, earlier = request.run.task, request.earlier(RcnnSpec)
    request = request if kind == "faster-rcnn" else _searchable(request, train, val)
    if kind == "rcnn":
        return _for_crops(request, train, val), ()
    if kind == "fast-rcnn":  # An image's selective search proposals would not fit a mosaic.
        basics = derive_basics(request, train, val, mosaic=0)
        basics.network["strides"] = basics.network["strides"][:1]
        return basics, ()
    if earlier and not earlier.normalized:
        return _for_imported(request, train, val), earlier.anchors
    basics = derive_basics(request, train, val)
    return basics, derive_anchors(request, train, basics)


def derive(
    request: training.Request[RegionsConfig], train: Dataset, val: Dataset
) -> tuple[RcnnSpec, RcnnTraining]:
    config, kind, earlier = request.config, request.run.task, request.earlier(RcnnSpec)
    basics, anchors = _basics_and_anchors(request, train, val)
    sizes = _sizes(kind, config, train, basics.network["strides"][0])
    head_width = (128 if len(train.classes) < _MANY_CLASSES else 256) if on_cpu() else 512
    layers: dict[str, Any] = {
        "normalized": True,
        "width": sizes.width,
        "pooled_size": sizes.pooled_size,
        "head_width": config.head_width or head_width,
    }
    layers = {name: getattr(earlier, name) for name in layers} if earlier else layers
    spec = RcnnSpec(
        **basics.network,
        **layers,
        kind=kind,  # type: ignore[arg-type]
        anchors=anchors,
        proposals=sizes.proposals,
        proposals_per_level=4 * sizes.proposals,
        max_detections=max(100, 2 * basics.training.pad_size),
    )
    return spec, RcnnTraining(
        **vars(basics.training),
        sampled_regions=sizes.sampled_regions,
        muon_for_box_head=spec.normalized,
    )
