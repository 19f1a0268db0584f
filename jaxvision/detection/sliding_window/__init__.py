"""The sliding-window task, with defaults derived from the data, the devices and the time."""

import math

import jax
import numpy as np

from jaxvision import data, losses, ops, training
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.detection import SlidingWindowConfig
from jaxvision.data import Augmentation, Dataset
from jaxvision.data.letterbox import usual_shape
from jaxvision.detection.defaults import Objects, asked_long_side, measure_objects
from jaxvision.detection.evaluation import evaluate
from jaxvision.detection.mirroring import choose_flip
from jaxvision.detection.predictor import predict
from jaxvision.detection.recipes import (
    open_training_data,
    preloaded_canvases,
    summarize,
    validation,
)
from jaxvision.detection.sliding_window.objective import WindowTraining, make_loss
from jaxvision.detection.sliding_window.predictor import WindowSpec

__all__ = ["WindowSpec", "evaluate", "load", "make_recipe", "predict", "train"]

load, train = WindowSpec.load, training.train

_WINDOWS_PER_CROP = 120
"""Sliding over this many windows takes about as long as training on one crop."""


_FINEST = 32
"""No window is narrower than the canvas over this: their number grows with the inverse square."""

_ZOOM = 0.3

_SAME_SHAPE = 0.85

_WINDOW_COST = 250_000
"""Multiply-adds, in the convolutional form."""

_VALIDATION_SHARE, _FEWEST_TO_VALIDATE = 0.08, 8


def _long_side(window: int, train: Dataset, objects: Objects) -> float:
    """Chooses a size at which a small object has half the window's pixels, if the images do."""
    images = np.median(train.image_sizes().max(axis=1))
    return max(min(window / 2 / objects.side(0.1), images, 384 if on_cpu() else 768), 128)


def _likely_sizes(objects: Objects, shape: np.ndarray) -> np.ndarray:
    """Samples object sizes as augmentation shows them, so the windows reach past those labelled."""
    rng, count = np.random.default_rng(0), 4000
    sizes = rng.choice(objects.sizes, count, p=objects.weights / objects.weights.sum())
    zoomed = sizes * (1 + _ZOOM) ** rng.uniform(-1, 1, (count, 1))
    return np.maximum(np.minimum(zoomed, shape[::-1]), 1 / _FINEST)


def _window_shapes(sizes: np.ndarray, count: int) -> tuple:
    """Fits window shapes to the sizes, and drops near copies, which would find nothing more."""
    fitted = np.asarray(ops.fit_anchors(jax.random.key(0), sizes, count=count), np.float64)
    alike, kept = np.asarray(ops.shape_iou(fitted, fitted)) > _SAME_SHAPE, list[int]()
    for index in range(count):
        if not alike[index, kept].any():
            kept.append(index)
    return tuple(map(tuple, fitted[kept].round(1).tolist()))


def _crops_per_image(train: Dataset) -> int:
    """Takes more crops from images with more objects, whose canvas also costs more."""
    objects = len(train.column("labels")) / len(train)
    return 8 * 2 ** round(math.log2(np.clip(objects, 1, 4)))


def _validate_every(spec: WindowSpec, images: int, seconds: float | None) -> int:
    """Thins out the validation images, since with small windows they could take the whole run."""
    affordable = _VALIDATION_SHARE * work_allowed(seconds) / (_WINDOW_COST * spec.windows_slid)
    return max(1, min(math.ceil(images / affordable), images // _FEWEST_TO_VALIDATE))


def _derive_spec(
    request: training.Request[SlidingWindowConfig], train: Dataset, pad_size: int
) -> WindowSpec:
    earlier, shape = request.earlier(WindowSpec), usual_shape(train.image_sizes())
    window = earlier.window if earlier else request.config.window
    objects = measure_objects(train, shape, request.source_name)
    long_side = asked_long_side(request, train) or 8 * round(_long_side(window, train, objects) / 8)
    height, width = (max(1, round(long_side * share)) for share in shape)
    return WindowSpec(
        classes=tuple(train.classes),
        image_size=(height, width),
        window=window,
        window_shapes=_window_shapes(
            long_side * _likely_sizes(objects, shape), request.config.shapes
        ),
        max_detections=max(100, 2 * pad_size),
    )


def derive(
    request: training.Request[SlidingWindowConfig], train: Dataset, val: Dataset
) -> tuple[WindowSpec, WindowTraining]:
    config, pad_size = request.config, max(len(example.labels) for example in (*train, *val))
    spec, crops, devices = (
        _derive_spec(request, train, pad_size),
        _crops_per_image(train),
        jax.device_count(),
    )
    images = (64 if on_cpu() else 512) / crops
    return spec, WindowTraining(
        pad_size=pad_size,
        batch_size=config.batch_size or devices * math.ceil(images / devices),
        crops=crops,
        learning_rate=config.learning_rate or 1e-2,
        augmentation=Augmentation(
            flip=choose_flip(config, train), scale=_ZOOM, stretch=0.2, colour=0.4
        ),
        validate_every=_validate_every(spec, len(val), config.time_allowed),
    )


def _describe(spec: WindowSpec, settings: WindowTraining) -> list[str]:
    height, width = spec.image_size
    shapes = ", ".join(f"{w:.0f} x {h:.0f}" for w, h in spec.window_shapes)
    return [
        f"image size {width} x {height}, batch {settings.batch_size} images of {settings.crops} "
        f"crops, learning rate {settings.learning_rate:.2g}",
        f"a classifier of {spec.window} x {spec.window} for windows of {shapes}",
        settings.augmentation.describe(),
    ]


def make_recipe(request: training.Request[SlidingWindowConfig]) -> training.Recipe:
    train, val = open_training_data(request)
    spec, settings = request.plan(WindowSpec, WindowTraining, lambda: derive(request, train, val))
    val = val[:: settings.validate_every].with_problems(val.problems)
    examples, held_out = preloaded_canvases(train, val, spec.image_size, settings.pad_size)
    cost = spec.windows_slid / (_WINDOWS_PER_CROP * settings.crops * settings.batch_size)
    return request.recipe(
        spec,
        settings,
        summary=summarize(train, val, _describe(spec, settings)),
        loss_fn=make_loss(spec, settings, request.loss or losses.window_loss),
        batches=data.shuffled_batches(examples, settings.batch_size, seed=request.config.seed),
        steps_per_epoch=len(examples) / settings.batch_size,
        validation=validation(spec.predictor, held_out, cost=cost),
    )
