"""The settings of `jaxvision train localizer`."""

import dataclasses

from jaxvision.config.backbone import BackboneConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalizerConfig(BackboneConfig):
    """Train a network that finds one object in a picture."""
