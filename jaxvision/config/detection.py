"""The settings of the tasks that locate things: the detectors and landmarks."""

import dataclasses
from pathlib import Path
from typing import ClassVar, Literal

from jaxvision.config.backbones import BackboneName, is_pretrained
from jaxvision.config.training import TrainConfig, require, require_positive
from jaxvision.errors import UserError


def check_image_size(size: int | None) -> None:
    require(size is None or 32 <= size <= 4096, "image_size", "from 32 to 4096", size)


def _check_views(views: int | None) -> None:
    require(views is None or views >= 0, "views", "0 or more", views)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ImagesConfig(TrainConfig):
    flip: bool = True
    """Mirror half of the training images, where that is seen to keep the labels right."""
    always_flip: bool = False
    """Mirror them without that check."""

    def check(self) -> None:
        super().check()
        require(not (self.weights and self.init), "weights", "left out with --init", self.weights)
        check_image_size(self.image_size)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackboneConfig(_ImagesConfig):
    backbone: BackboneName | None = None
    """All but tiny are pretrained. By default that of --weights, or else the task's own choice."""
    frozen_stages: int | None = None
    """How many of a pretrained backbone's four stages stay fixed. Derived if not given."""

    def check(self) -> None:
        super().check()
        frozen = self.frozen_stages
        require(frozen is None or 0 <= frozen <= 4, "frozen_stages", "from 0 to 4", frozen)
        if (name := self.backbone) and not is_pretrained(name) and not self.init:
            require(not frozen, "frozen_stages", f"0 for {name}, which is not pretrained", frozen)
            require(not self.weights, "weights", f"left out for {name}", self.weights)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocatingConfig(BackboneConfig):
    backgrounds: Path | None = None
    """A folder of images with nothing to find, to learn from besides crops of the data."""

    def check(self) -> None:
        super().check()
        folder = self.backgrounds
        require(folder is None or Path(folder).is_dir(), "backgrounds", "a folder", folder)


def check_tile(size: int | None) -> None:
    require(not size or size >= 32, "tile", "0, or 32 or more", size)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TilingConfig(BackboneConfig):
    tile: int | None = None
    """Cut images into tiles of this many pixels, or with 0 never. Derived if not given."""

    def check(self) -> None:
        super().check()
        check_tile(self.tile)


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloConfig(TilingConfig):
    """Train a YOLO detector on labelled images."""

    TASK = "yolo"

    strides: tuple[Literal[8, 16, 32], ...] | None = None
    """The cell size of each scale, in pixels. Derived if not given."""
    anchors: int | None = None
    """Anchors in each cell. Derived if not given."""
    assignment: Literal["nearby", "textbook"] = "nearby"
    """Train all good anchors near an object's midpoint, or only the best one in its cell."""
    loss: Literal["iou", "textbook"] = "iou"
    """GIoU with objectness trained toward the IoU, or squared errors."""
    mosaic: float | None = None
    """The share of training images made of four. Derived if not given."""
    views: int | None = None
    """The most views of an image whose frozen features are stored, or 0. Derived if not given."""

    def check(self) -> None:
        super().check()
        require_positive(self, "anchors")
        _check_views(self.views)
        mosaic = self.mosaic
        require(mosaic is None or 0 <= mosaic <= 1, "mosaic", "from 0 to 1", mosaic)
        require(self.strides != (), "strides", "one or more of 8, 16 and 32", "empty")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetrConfig(_ImagesConfig):
    """Fine-tune detr-resnet50, which suits photographs of objects like COCO's."""

    TASK = "detr"

    trained_layers: int | None = None
    """How many of the decoder's six layers train, from the last. Derived if not given."""
    views: int | None = None
    """The most views of an image whose frozen features are stored, or 0. Derived if not given."""
    start_from: tuple[str, ...] | None = None
    """For each class in order, the COCO class that it starts from. Derived if not given."""

    def check(self) -> None:
        super().check()
        require_positive(self, "trained_layers")
        _check_views(self.views)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectorConfig(_ImagesConfig):
    """Train the detector that suits the data: detr or yolo, as a short trial decides."""

    TASK = "detector"


@dataclasses.dataclass(frozen=True, kw_only=True)
class RegionsConfig(TilingConfig):
    proposals: int | None = None
    """Regions that the box head judges in each image. Derived if not given."""
    sampled_regions: int | None = None
    """Regions of each image that a step trains on, up to half on objects. Derived if not given."""
    width: int | None = None
    """Channels of the feature pyramid. Derived if not given."""
    head_width: int | None = None
    """Units in each of the box head's two layers. Derived if not given."""

    def check(self) -> None:
        super().check()
        require_positive(self, "proposals", "width", "head_width")
        sampled = self.sampled_regions
        require(sampled is None or sampled >= 2, "sampled_regions", "2 or more", sampled)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RcnnConfig(RegionsConfig):
    """Train R-CNN, which runs the backbone on a crop of each selective search proposal."""

    TASK = "rcnn"


@dataclasses.dataclass(frozen=True, kw_only=True)
class FastRcnnConfig(RegionsConfig):
    """Train Fast R-CNN, which pools selective search proposals from one pass of the backbone."""

    TASK = "fast-rcnn"


@dataclasses.dataclass(frozen=True, kw_only=True)
class FasterRcnnConfig(RegionsConfig):
    """Train Faster R-CNN, which learns its proposals from a feature pyramid."""

    TASK = "faster-rcnn"


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlidingWindowConfig(TrainConfig):
    """Train a classifier of windows, to slide over images."""

    TASK = "sliding-window"

    backbone: BackboneName = "tiny"
    """Only tiny, from random weights: the ResNets pad, which a sliding classifier must not."""
    window: Literal[32, 48, 64] = 48
    """The side of the classifier's input. It slides by an eighth of this."""
    shapes: int = 12
    """How many sizes and shapes of window to fit to the objects."""
    flip: bool = True
    """Mirror half of the training images, where that is seen to keep the labels right."""
    always_flip: bool = False
    """Mirror them without that check."""

    def check(self) -> None:
        super().check()
        require_positive(self, "shapes")
        check_image_size(self.image_size)
        require(not self.weights, "weights", "left out for tiny", self.weights)
        if self.backbone != "tiny":
            raise UserError(
                f"--backbone {self.backbone} pads its convolutions, and without padding it needs "
                "a window of over 400 pixels; use --backbone tiny, or rcnn for a ResNet on crops"
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalizerConfig(LocatingConfig):
    """Train a network that finds one object in an image: the largest, if there are several."""

    TASK = "localizer"

    loss: Literal["log", "squared"] = "log"
    """Log-loss for presence and class with squared error for the box, or squared error for all."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LandmarksConfig(LocatingConfig):
    """Train a network that finds the points of a face or a body."""

    TASK = "landmarks"
    always_flip: ClassVar[bool] = False  # type: ignore[misc]

    data: str | None = None
    """A CSV of points, COCO keypoints, a folder with either, or "synthetic"."""
    images: Path | None = None
    """The folder or zip archive of the images, if they do not lie beside the labels."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig:
    score_threshold: float | None = None
    """Keep detections that score above this. By default, the threshold calibrated in training."""
    iou_threshold: float = 0.5
    """A detection suppresses those of its class that it overlaps by this much."""

    def chosen(self) -> dict[str, float]:
        """Gives the thresholds that are not at their defaults."""
        values = {field: getattr(self, field.name) for field in dataclasses.fields(PredictConfig)}
        return {field.name: value for field, value in values.items() if value != field.default}

    def check(self) -> None:
        for field, value in self.chosen().items():
            require(0 <= value <= 1, field, "from 0 to 1", value)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResultsConfig(PredictConfig):
    classes: tuple[str, ...] | None = None
    """Keep only the objects of these classes."""
    crops: Path | None = None
    """A folder for an image of each object, with a sub-folder for each class."""
    hide_labels: bool = False
    """Draw the boxes without their names and scores."""

    def refuse_box_options(self) -> None:
        for name in ("classes", "crops", "hide_labels"):
            if getattr(self, name):
                raise UserError(f"this run finds no boxes; drop --{name.replace('_', '-')}")
