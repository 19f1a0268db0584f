"""Everything that defines a sliding-window run, and deriving it from the data."""

import dataclasses
import math

import jax
import numpy as np
from flax import nnx

from jaxvision import ops
from jaxvision.config.sliding_window import SlidingWindowConfig
from jaxvision.data import Augmentation, Dataset
from jaxvision.data.canvas_sizes import usual_shape
from jaxvision.detection.measurements import Objects, measure_objects
from jaxvision.detection.sliding_window.grid import WindowGrid
from jaxvision.models.sliding import SlidingClassifier
from jaxvision.models.window_classifier import window_classifier
from jaxvision.training.devices import on_cpu

_FINEST = 32
"""No window is narrower than the canvas over this: their number grows with the inverse square."""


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
    """From each image of a batch: half close, a quarter at random and a quarter mined."""
    learning_rate: float
    augmentation: Augmentation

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


def _long_side(window: int, train: Dataset, objects: Objects) -> float:
    """Enough for a small object to have half the window's pixels, if the pictures have them."""
    pictures = np.median(train.image_sizes().max(axis=1))
    return max(min(window / 2 / objects.side(0.1), pictures, 384 if on_cpu() else 768), 128)


def _window_shapes(objects: Objects, long_side: int, count: int) -> tuple:
    sample = np.random.default_rng(0).permutation(len(objects.sizes))[:20000]
    sizes = np.maximum(objects.sizes[sample], 1 / _FINEST) * long_side
    fitted = ops.fit_anchors(jax.random.key(0), sizes, objects.weights[sample], count=count)
    # Few objects give the same shape several times.
    return tuple(dict.fromkeys(map(tuple, np.asarray(fitted, np.float64).round(1).tolist())))


def _crops_per_image(train: Dataset) -> int:
    """More where an image has more objects to learn from, and so a larger canvas to pay for."""
    objects = len(train.column("labels")) / len(train)
    return 8 * 2 ** round(math.log2(np.clip(objects, 1, 4)))


def derive_plan(config: SlidingWindowConfig, train: Dataset, val: Dataset) -> WindowPlan:
    shape = usual_shape(train.image_sizes())
    objects = measure_objects(train, shape, config.data)
    long_side = config.image_size or 8 * round(_long_side(config.window, train, objects) / 8)
    height, width = (max(1, round(long_side * share)) for share in shape)
    crops, devices = _crops_per_image(train), jax.device_count()
    images = (64 if on_cpu() else 512) / crops
    return WindowPlan(
        classes=tuple(train.classes),
        image_size=(height, width),
        pad_size=max(len(example.labels) for example in (*train, *val)),
        window=config.window,
        window_shapes=_window_shapes(objects, long_side, config.shapes),
        batch_size=config.batch_size or devices * math.ceil(images / devices),
        crops=crops,
        learning_rate=config.learning_rate or 1e-2,
        augmentation=Augmentation(flip=config.flip, scale=0.3, stretch=0.2, colour=0.4),
    )
