"""The settings of `jaxvision train sliding-window`."""

import dataclasses

from jaxvision.config.training import TrainConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlidingWindowConfig(TrainConfig):
    """Train a classifier of windows, to slide over pictures."""
