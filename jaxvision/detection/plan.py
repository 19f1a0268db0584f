"""What the plans of YOLO and the R-CNN family have in common."""

import dataclasses
from pathlib import Path

from flax import nnx

from jaxvision import models
from jaxvision.data import Augmentation


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectorPlan:
    classes: tuple[str, ...]
    image_size: tuple[int, int]
    """Height and width of the canvas."""
    pad_size: int
    """The most objects in one image."""
    backbone: str
    stages: int
    frozen_stages: int
    strides: tuple[int, ...]
    batch_size: int
    learning_rate: float
    augmentation: Augmentation

    def build_backbone(self, weights: Path | None, rngs: nnx.Rngs) -> models.Backbone:
        stages = {"stages": self.stages, "frozen_stages": self.frozen_stages}
        return models.Backbone(self.backbone, **stages, weights=weights, rngs=rngs)

    def describe_head(self) -> list[str]:
        return []

    def describe(self) -> str:
        height, width = self.image_size
        lines = [
            f"image size {width} x {height}, batch {self.batch_size}, pad size {self.pad_size}",
            f"backbone {self.backbone}: {self.stages} stages, {self.frozen_stages} frozen",
            *self.describe_head(),
            f"learning rate {self.learning_rate:.2g}, mosaic {self.augmentation.mosaic:.0%}",
        ]
        return "\n".join(f"  {line}" for line in lines)
