"""Everything that defines a YOLO run, once the defaults have been derived."""

import dataclasses
from pathlib import Path

from flax import nnx

from jaxvision import models
from jaxvision.data import Augmentation


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloPlan:
    NETWORK = ("backbone", "stages", "frozen_stages", "strides", "neck_width", "neck_depth")

    classes: tuple[str, ...]
    image_size: tuple[int, int]
    """Height and width of the canvas."""
    pad_size: int
    """The most objects in one image."""
    backbone: str
    stages: int
    frozen_stages: int
    strides: tuple[int, ...]
    anchors: tuple[tuple[tuple[float, float], ...], ...]
    neck_width: int
    neck_depth: int
    assignment: str
    loss: str
    batch_size: int
    learning_rate: float
    augmentation: Augmentation

    @property
    def max_detections(self) -> int:
        return max(300, 2 * self.pad_size)

    def build_model(self, *, weights: Path | None = None, seed: int = 0) -> models.Yolo:
        rngs = nnx.Rngs(seed)
        backbone = models.Backbone(
            self.backbone,
            stages=self.stages,
            frozen_stages=self.frozen_stages,
            weights=weights,
            rngs=rngs,
        )
        return models.Yolo(
            backbone,
            len(self.classes),
            self.anchors,
            self.strides,
            reach=1.0 if self.assignment == "textbook" else 4.0,
            width=self.neck_width,
            depth=self.neck_depth,
            rngs=rngs,
        )

    def describe(self) -> str:
        height, width = self.image_size
        scales = [
            f"  anchors at stride {stride}: " + ", ".join(f"{w:.0f} x {h:.0f}" for w, h in anchors)
            for stride, anchors in zip(self.strides, self.anchors, strict=True)
        ]
        lines = [
            f"  image size {width} x {height}, batch {self.batch_size}, pad size {self.pad_size}",
            f"  backbone {self.backbone}: {self.stages} stages, {self.frozen_stages} frozen",
            *scales,
            f"  learning rate {self.learning_rate:.2g}, mosaic {self.augmentation.mosaic:.0%}",
        ]
        return "\n".join(lines)
