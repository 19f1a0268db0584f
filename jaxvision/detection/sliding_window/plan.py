"""Everything that defines a sliding-window run, once the defaults have been derived."""

import dataclasses
import math

import numpy as np
from flax import nnx

from jaxvision.data import Augmentation
from jaxvision.detection.sliding_window.grid import WindowGrid
from jaxvision.models.sliding import SlidingClassifier, window_classifier


@dataclasses.dataclass(frozen=True, kw_only=True)
class WindowPlan:
    NETWORK = ("window",)

    classes: tuple[str, ...]
    image_size: tuple[int, int]
    """Height and width of the canvas."""
    pad_size: int
    """The most objects in one image."""
    window: int
    window_shapes: tuple[tuple[float, float], ...]
    """Widths and heights on the canvas."""
    batch_size: int
    crops: int
    """From each image of a batch."""
    learning_rate: float
    augmentation: Augmentation
    validate_every: int = 1
    """Validation takes one image in this many."""

    @property
    def crop_counts(self) -> tuple[int, int, int]:
        """How many of an image's crops are close, random and mined."""
        return self.crops // 2, self.crops // 4, self.crops // 4

    @property
    def windows_slid(self) -> int:
        """An image's cost in windows. A grid's border costs like a few more rows and columns."""
        return sum(math.prod(n + 4 for n in grid.counts) for grid in self.grids(self.window // 8))

    @property
    def max_detections(self) -> int:
        return max(100, 2 * self.pad_size)

    def grids(self, stride: int) -> list[WindowGrid]:
        """The windows of each shape over the canvas."""
        extent = np.array(self.image_size[::-1], np.float32)
        return [
            WindowGrid(extent / 2, shape, (1, 1), self.window, stride).covering(extent)
            for shape in np.array(self.window_shapes, np.float32)
        ]

    def build_model(self, *, seed: int = 0) -> SlidingClassifier:
        return window_classifier(len(self.classes), self.window, rngs=nnx.Rngs(seed))

    def describe(self) -> str:
        height, width = self.image_size
        shapes = ", ".join(f"{w:.0f} x {h:.0f}" for w, h in self.window_shapes)
        return (
            f"  image size {width} x {height}, batch {self.batch_size} images of {self.crops} "
            f"crops, learning rate {self.learning_rate:.2g}\n"
            f"  a classifier of {self.window} x {self.window} for windows of {shapes}"
        )
