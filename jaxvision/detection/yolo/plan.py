"""Everything that defines a YOLO run, once the defaults have been derived."""

import dataclasses
from pathlib import Path

from flax import nnx

from jaxvision import models
from jaxvision.detection.plan import DetectorPlan


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloPlan(DetectorPlan):
    NETWORK = ("backbone", "stages", "frozen_stages", "strides", "neck_width", "neck_depth")

    anchors: tuple[tuple[tuple[float, float], ...], ...]
    neck_width: int
    neck_depth: int
    assignment: str
    loss: str

    @property
    def max_detections(self) -> int:
        return max(300, 2 * self.pad_size)

    def build_model(self, *, weights: Path | None = None, seed: int = 0) -> models.Yolo:
        rngs = nnx.Rngs(seed)
        return models.Yolo(
            self.build_backbone(weights, rngs),
            len(self.classes),
            self.anchors,
            self.strides,
            reach=1.0 if self.assignment == "textbook" else 4.0,
            width=self.neck_width,
            depth=self.neck_depth,
            rngs=rngs,
        )

    def describe_head(self) -> list[str]:
        return [
            f"anchors at stride {stride}: " + ", ".join(f"{w:.0f} x {h:.0f}" for w, h in anchors)
            for stride, anchors in zip(self.strides, self.anchors, strict=True)
        ]
