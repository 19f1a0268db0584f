"""Everything that defines a run of the R-CNN family, once the defaults have been derived."""

import dataclasses
from pathlib import Path
from typing import Literal

from flax import nnx

from jaxvision import models
from jaxvision.detection.plan import DetectorPlan

Kind = Literal["rcnn", "fast-rcnn", "faster-rcnn"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RcnnPlan(DetectorPlan):
    NETWORK = (
        *("backbone", "stages", "frozen_stages", "strides"),
        *("normalized", "width", "pooled_size", "head_width"),
    )

    kind: Kind
    anchors: tuple[tuple[tuple[float, float], ...], ...]
    normalized: bool
    """Whether the pyramid has BatchNorm. torchvision's has not."""
    width: int
    pooled_size: int
    head_width: int
    proposals: int
    proposals_per_level: int
    """How many of each level's anchors go into the NMS that leaves the proposals."""
    sampled_regions: int
    max_detections: int
    unnamed_classes: int = 0
    keeps_shape: bool = False
    """Resize as torchvision does, with `image_size` as the limits of the short and long sides."""

    @property
    def searches(self) -> bool:
        """Whether its proposals come from selective search."""
        return self.kind != "faster-rcnn"

    def build_model(self, *, weights: Path | None = None, seed: int = 0) -> models.FastRcnn:
        rngs = nnx.Rngs(seed)
        backbone = self.build_backbone(weights, rngs)
        pyramid = models.FeaturePyramid(
            backbone.channels, self.strides, width=self.width, normalized=self.normalized, rngs=rngs
        )
        sizes = self.pooled_size**2 * self.width, self.head_width, len(self.classes)
        head = models.BoxHead(
            *sizes, unnamed=self.unnamed_classes, for_muon=self.normalized, rngs=rngs
        )
        parts = backbone, pyramid, head, self.pooled_size
        if self.searches:
            return (models.Rcnn if self.kind == "rcnn" else models.FastRcnn)(*parts)
        rpn = models.ProposalNetwork(self.width, self.anchors, rngs=rngs)
        counts = {"per_level": self.proposals_per_level, "proposals": self.proposals}
        return models.FasterRcnn(*parts, rpn=rpn, **counts)

    def describe_head(self) -> list[str]:
        strides = ", ".join(map(str, self.strides))
        source = "selective search" if self.searches else f"{len(self.anchors[0])} anchors a cell"
        return [
            f"pyramid: width {self.width} at stride {strides}; box head: width {self.head_width}",
            f"{self.proposals} proposals from {source}, {self.sampled_regions} regions sampled",
        ]
