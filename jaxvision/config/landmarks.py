"""The settings of `jaxvision train landmarks`."""

import dataclasses

from jaxvision.config.backbone import BackboneConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class LandmarksConfig(BackboneConfig):
    """Train a network that finds the points of a face or a body."""
