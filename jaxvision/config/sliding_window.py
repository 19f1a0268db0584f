"""The settings of `jaxvision train sliding-window`."""

import dataclasses
from typing import Literal

from jaxvision.config.training import BackboneName, TrainConfig, require, require_positive
from jaxvision.errors import UserError


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlidingWindowConfig(TrainConfig):
    """Train a classifier of windows, to slide over pictures."""

    backbone: BackboneName = "tiny"
    """Only tiny, from random weights: the ResNets pad, which a sliding classifier must not."""
    window: Literal[32, 48, 64] = 48
    """The side of the classifier's input. It slides by an eighth of this."""
    shapes: int = 12
    """How many sizes and shapes of window to fit to the objects."""
    flip: bool = True
    """Mirror half of the training images. Turn it off where left and right are classes."""

    def check(self) -> None:
        super().check()
        require_positive(self, "shapes")
        size = self.image_size
        require(size is None or 32 <= size <= 4096, "image_size", "from 32 to 4096", size)
        require(not self.weights, "weights", "left out for tiny", self.weights)
        if self.backbone != "tiny":
            raise UserError(
                f"--backbone {self.backbone} pads its convolutions, and without padding it needs "
                "a window of over 400 pixels; use --backbone tiny, or rcnn for a ResNet on crops"
            )
