"""The settings of `jaxvision train localizer`."""

import dataclasses
from typing import Literal

from jaxvision.config.locating import LocatingConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalizerConfig(LocatingConfig):
    """Train a network that finds one object in a picture: the largest, if there are several."""

    loss: Literal["log", "squared"] = "log"
    """Log-loss for presence and class with squared error for the box, or squared error for all."""
