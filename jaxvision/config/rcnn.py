"""The settings of the R-CNN family."""

import dataclasses

from jaxvision.config.backbone import BackboneConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class RcnnConfig(BackboneConfig):
    """Train R-CNN."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FastRcnnConfig(BackboneConfig):
    """Train Fast R-CNN."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FasterRcnnConfig(BackboneConfig):
    """Train Faster R-CNN."""
