"""What the detectors with anchors derive from the data, the devices and the time allowed.

Short runs are limited by how many images the network gets to see. So the images shrink, the
backbone freezes and the augmentation softens until enough of them fit in the time.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxvision import ops
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.detection import BackboneConfig
from jaxvision.data import Augmentation, Dataset
from jaxvision.data.augmentation import MOSAIC_GROUP
from jaxvision.data.letterbox import canvas_of, usual_shape
from jaxvision.detection.measurements import Objects, measure_objects
from jaxvision.detection.plan import DetectorPlan
from jaxvision.models.backbones import BACKBONES, STRIDES, training_cost
from jaxvision.run import Run

_ENOUGH_IMAGES = 3500
"""A frozen backbone's head has learnt the most of what it can after seeing this many."""
_PLENTY_OF_IMAGES = 12000
"""From here on, training a further stage gains more than its cost loses."""
_SMALLEST_SIDE, _AMPLE_SIDE = 12, 52
"""In canvas pixels: small objects are lost below the first, and gain little above the second."""
_NECK_COST = 3500


def _long_side(
    config: BackboneConfig, dataset: Dataset, objects: Objects, shape: np.ndarray
) -> float:
    pretrained = BACKBONES[config.backbone].repository is not None
    cost = training_cost(config.backbone, 3, 3 * pretrained, _NECK_COST) * shape.prod()
    wanted_images = max(_ENOUGH_IMAGES if pretrained else _PLENTY_OF_IMAGES, 3 * len(dataset))
    affordable = math.sqrt(work_allowed(config.time_allowed) / wanted_images / cost)
    needed, ample = (side / objects.side(0.1) for side in (_SMALLEST_SIDE, _AMPLE_SIDE))
    usual = min(
        affordable, ample * (1 if on_cpu() else 2), 320 if on_cpu() and config.epochs else 640
    )
    # Small objects may claim a larger canvas than the time suggests, but not at any price.
    side = max(usual, min(needed, 2 * affordable, 1280), 128)
    return min(side, max(np.median(dataset.image_sizes().max(axis=1)), 128))


def _strides(objects: Objects, long_side: int) -> tuple[int, ...]:
    """A small object should span more than one cell, and a large one not too many."""
    small, large = objects.side(0.1) * long_side, objects.side(0.9) * long_side
    finest = 8 if small < 24 else 16 if small < 128 else 32
    coarsest = 32 if large > 192 else 16 if large > 48 else 8
    return tuple(stride for stride in STRIDES if finest <= stride <= max(coarsest, finest))


def earlier_plan(config: BackboneConfig) -> dict[str, Any]:
    """That of the run that `--init` names, whose network the new one keeps."""
    return Run.open(config.init).plan if config.init else {}


def derive_anchors(
    config: BackboneConfig, train: Dataset, basics: DetectorPlan, per_cell: int | None = None
) -> tuple:
    """`[strides, per_cell, 2]`, fitted to the objects as they are on the canvas."""
    earlier = earlier_plan(config)
    per_cell = per_cell or (len(earlier["anchors"][0]) if earlier else 3)
    objects = measure_objects(train, usual_shape(train.image_sizes()), config.data)
    long_side, scales = max(basics.image_size), len(basics.strides)
    sample = np.random.default_rng(0).permutation(len(objects.sizes))[:20000]
    sizes, weights = objects.sizes[sample] * long_side, objects.weights[sample]
    fitted = ops.fit_anchors(jax.random.key(0), sizes, weights, count=scales * per_cell)
    anchors = np.maximum(np.asarray(fitted, np.float64), 1).round(1).reshape(scales, per_cell, 2)
    return tuple(tuple(map(tuple, scale)) for scale in anchors.tolist())


def _batch_size(images_seen: float, pixels: int) -> int:
    """The largest batch that leaves a thousand steps or so, in whole mosaic groups a device."""
    most_images, most_pixels = (8, 8 * 448**2) if on_cpu() else (64, 16 * 640**2)
    devices = jax.device_count()
    per_device = min(images_seen / 1000 / devices, most_images, most_pixels / pixels)
    return devices * 2 ** int(math.log2(max(per_device, MOSAIC_GROUP)))


def _augmentation(config: BackboneConfig, epochs: float, mosaic: float | None) -> Augmentation:
    """Strong augmentation pays only once the same images have come round many times."""
    scale = round(float(np.interp(epochs, [20, 50], [0.25, 0.5])), 2)
    if mosaic is None:
        mosaic = round(float(np.interp(epochs, [60, 300], [0, 0.5])), 1)
    return Augmentation(flip=config.flip, scale=scale, mosaic=mosaic)


def _canvas(
    config: BackboneConfig, train: Dataset, objects: Objects, shape: np.ndarray
) -> tuple[int, int]:
    return canvas_of(config.image_size or _long_side(config, train, objects, shape), shape)


def _frozen_stages(config: BackboneConfig, stages: int, images_seen: Callable[[int], float]) -> int:
    if BACKBONES[config.backbone].repository is None:
        return 0
    if config.frozen_stages is not None:
        return min(config.frozen_stages, stages)
    return next((n for n in range(1, stages) if images_seen(n) > _PLENTY_OF_IMAGES), stages)


def derive_basics(
    config: BackboneConfig,
    train: Dataset,
    val: Dataset,
    *,
    strides: tuple[int, ...] | None = None,
    stages: int | None = None,
    mosaic: float | None = None,
) -> DetectorPlan:
    shape = usual_shape(train.image_sizes())
    objects = measure_objects(train, shape, config.data)
    canvas = _canvas(config, train, objects, shape)
    earlier = earlier_plan(config)
    strides = tuple(sorted(set(earlier.get("strides", strides) or _strides(objects, max(canvas)))))
    # The last stage adds context, which only large objects need enough to pay for on a CPU.
    deep = not on_cpu() or 32 in strides or objects.side(0.9) * max(canvas) > 112
    depth: int = earlier.get("stages", stages) or (4 if deep else 3)

    def images_seen(frozen: int) -> float:
        if config.epochs:
            return config.epochs * len(train)
        cost = training_cost(config.backbone, depth, frozen, _NECK_COST) * math.prod(canvas)
        return work_allowed(config.time_allowed) / cost

    frozen = _frozen_stages(config, depth, images_seen)
    # A backbone that is pretrained and also trained would forget at the higher rate.
    fine_tunes = BACKBONES[config.backbone].repository is not None and frozen < depth
    return DetectorPlan(
        classes=tuple(train.classes),
        image_size=canvas,
        pad_size=max(len(example.labels) for example in (*train, *val)),
        backbone=config.backbone,
        stages=depth,
        frozen_stages=frozen,
        strides=strides,
        batch_size=config.batch_size or _batch_size(images_seen(frozen), math.prod(canvas)),
        learning_rate=config.learning_rate or (3e-3 if fine_tunes else 1e-2),
        augmentation=_augmentation(config, images_seen(frozen) / len(train), mosaic),
    )
