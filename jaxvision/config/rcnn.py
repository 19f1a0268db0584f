"""The settings of the R-CNN family."""

import dataclasses

from jaxvision.config.backbone import BackboneConfig
from jaxvision.config.training import require, require_positive


@dataclasses.dataclass(frozen=True, kw_only=True)
class RegionsConfig(BackboneConfig):
    proposals: int | None = None
    """Regions that the box head judges in each picture. Derived if not given."""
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class FastRcnnConfig(RegionsConfig):
    """Train Fast R-CNN, which pools selective search proposals from one pass of the backbone."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FasterRcnnConfig(RegionsConfig):
    """Train Faster R-CNN, which learns its proposals from a feature pyramid."""
