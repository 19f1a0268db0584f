"""The settings of `jaxvision train yolo`."""

import dataclasses
from typing import Literal

from jaxvision.config.training import BackboneName, TrainConfig, require, require_positive


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloConfig(TrainConfig):
    """Train a YOLO detector on labelled images."""

    backbone: BackboneName = "resnet18"
    """The ResNets start from ImageNet weights. tiny starts from random ones, with no download."""
    frozen_stages: int | None = None
    """How many of a pretrained backbone's four stages stay fixed. Derived if not given."""
    strides: tuple[Literal[8, 16, 32], ...] | None = None
    """The cell size of each scale, in pixels. Derived if not given."""
    anchors: int | None = None
    """Anchors in each cell. Derived if not given."""
    assignment: Literal["nearby", "textbook"] = "nearby"
    """Train all good anchors near an object's midpoint, or only the best one in its cell."""
    loss: Literal["iou", "textbook"] = "iou"
    """GIoU with objectness trained toward the IoU, or squared errors."""
    flip: bool = True
    """Mirror half of the training images. Turn it off where left and right are classes."""
    mosaic: float | None = None
    """The share of training images made of four. Derived if not given."""

    def check(self) -> None:
        super().check()
        require_positive(self, "anchors")
        size, frozen, mosaic = self.image_size, self.frozen_stages, self.mosaic
        require(size is None or 32 <= size <= 4096, "image_size", "from 32 to 4096", size)
        require(frozen is None or 0 <= frozen <= 4, "frozen_stages", "from 0 to 4", frozen)
        require(mosaic is None or 0 <= mosaic <= 1, "mosaic", "from 0 to 1", mosaic)
        require(self.strides != (), "strides", "one or more of 8, 16 and 32", "empty")
        if self.backbone == "tiny":
            require(not frozen, "frozen_stages", "0 for tiny, which is not pretrained", frozen)
            require(not self.weights, "weights", "left out for tiny", self.weights)
