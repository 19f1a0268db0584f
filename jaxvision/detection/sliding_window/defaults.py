"""Deriving a sliding-window plan from the data, the devices and the time allowed."""

import dataclasses
import math

import jax
import numpy as np

from jaxvision import ops
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.detection import SlidingWindowConfig
from jaxvision.data import Augmentation, Dataset
from jaxvision.data.letterbox import usual_shape
from jaxvision.detection.measurements import Objects, measure_objects
from jaxvision.detection.sliding_window.plan import WindowPlan

_FINEST = 32
"""No window is narrower than the canvas over this: their number grows with the inverse square."""
_ZOOM = 0.3
_SAME_SHAPE = 0.85
_WINDOW_COST = 250_000
"""Multiply-adds, in the convolutional form."""
_VALIDATION_SHARE, _FEWEST_TO_VALIDATE = 0.08, 8


def _long_side(window: int, train: Dataset, objects: Objects) -> float:
    """Enough for a small object to have half the window's pixels, if the images have them."""
    pictures = np.median(train.image_sizes().max(axis=1))
    return max(min(window / 2 / objects.side(0.1), pictures, 384 if on_cpu() else 768), 128)


def _likely_sizes(objects: Objects, shape: np.ndarray) -> np.ndarray:
    """Objects as augmentation shows them, so that the windows reach past the sizes labelled."""
    rng, count = np.random.default_rng(0), 4000
    sizes = rng.choice(objects.sizes, count, p=objects.weights / objects.weights.sum())
    zoomed = sizes * (1 + _ZOOM) ** rng.uniform(-1, 1, (count, 1))
    return np.maximum(np.minimum(zoomed, shape[::-1]), 1 / _FINEST)


def _window_shapes(sizes: np.ndarray, count: int) -> tuple:
    """Near copies, which objects of one size give, would cost time and find nothing more."""
    fitted = np.asarray(ops.fit_anchors(jax.random.key(0), sizes, count=count), np.float64)
    alike, kept = np.asarray(ops.shape_iou(fitted, fitted)) > _SAME_SHAPE, list[int]()
    for index in range(count):
        if not alike[index, kept].any():
            kept.append(index)
    return tuple(map(tuple, fitted[kept].round(1).tolist()))


def _crops_per_image(train: Dataset) -> int:
    """More where an image has more objects to learn from, and so a larger canvas to pay for."""
    objects = len(train.column("labels")) / len(train)
    return 8 * 2 ** round(math.log2(np.clip(objects, 1, 4)))


def _validate_every(plan: WindowPlan, images: int, seconds: float | None) -> int:
    """With small windows, one pass over all validation images could take the whole run."""
    affordable = _VALIDATION_SHARE * work_allowed(seconds) / (_WINDOW_COST * plan.windows_slid)
    return max(1, min(math.ceil(images / affordable), images // _FEWEST_TO_VALIDATE))


def derive_plan(config: SlidingWindowConfig, train: Dataset, val: Dataset) -> WindowPlan:
    shape = usual_shape(train.image_sizes())
    objects = measure_objects(train, shape, config.data)
    long_side = config.image_size or 8 * round(_long_side(config.window, train, objects) / 8)
    height, width = (max(1, round(long_side * share)) for share in shape)
    crops, devices = _crops_per_image(train), jax.device_count()
    images = (64 if on_cpu() else 512) / crops
    plan = WindowPlan(
        classes=tuple(train.classes),
        image_size=(height, width),
        pad_size=max(len(example.labels) for example in (*train, *val)),
        window=config.window,
        window_shapes=_window_shapes(long_side * _likely_sizes(objects, shape), config.shapes),
        batch_size=config.batch_size or devices * math.ceil(images / devices),
        crops=crops,
        learning_rate=config.learning_rate or 1e-2,
        augmentation=Augmentation(flip=config.flip, scale=_ZOOM, stretch=0.2, colour=0.4),
    )
    every = _validate_every(plan, len(val), config.time_allowed)
    return dataclasses.replace(plan, validate_every=every)
