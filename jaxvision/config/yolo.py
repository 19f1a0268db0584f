"""The settings of `jaxvision train yolo`."""

import dataclasses
from typing import Literal

from jaxvision.config.backbone import BackboneConfig
from jaxvision.config.training import require, require_positive


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloConfig(BackboneConfig):
    """Train a YOLO detector on labelled images."""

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

    def check(self) -> None:
        super().check()
        require_positive(self, "anchors")
        mosaic = self.mosaic
        require(mosaic is None or 0 <= mosaic <= 1, "mosaic", "from 0 to 1", mosaic)
        require(self.strides != (), "strides", "one or more of 8, 16 and 32", "empty")
