"""What the detectors derive from the data, the devices and the time allowed.

Short runs are limited by how many images the network gets to see. So the images shrink, the
backbone freezes and the augmentation softens until enough of them fit in the time.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxvision import ops, training
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.backbones import DEFAULT_BACKBONE, BackboneKind
from jaxvision.data import Augmentation, Dataset
from jaxvision.data.augmentation import MOSAIC_GROUP
from jaxvision.data.letterbox import canvas_of, usual_shape
from jaxvision.detection.mirroring import choose_flip
from jaxvision.detection.tiling import TiledDetector, Tiles, Tiling, tile_canvas
from jaxvision.errors import UserError
from jaxvision.run import Run


class Objects(NamedTuple):
    """The training objects, weighted so that a rare class counts nearly as much as a common one."""

    sizes: np.ndarray
    """Widths and heights, as shares of the canvas's long side."""
    weights: np.ndarray

    def side(self, quantile: float) -> float:
        sides = np.sqrt(self.sizes.prod(axis=1))
        return float(np.quantile(sides, quantile, weights=self.weights, method="inverted_cdf"))


def measure_objects(dataset: Dataset, shape: np.ndarray, source: str) -> Objects:
    image_sizes = dataset.image_sizes()[dataset.image_of_each_object()]
    boxes = np.clip(dataset.column("boxes"), 0, np.tile(image_sizes[:, ::-1], 2))
    sizes = (boxes[:, 2:] - boxes[:, :2]) * (shape / image_sizes).min(axis=1, keepdims=True)
    usable = (sizes > 0).all(axis=1) & ~dataset.column("crowd")
    if not usable.any():
        raise UserError(f"{source}: the training images have no boxes to learn from")
    labels = dataset.column("labels")[usable]
    return Objects(sizes[usable], np.bincount(labels)[labels] ** -0.75)


_ENOUGH_IMAGES = 3500
"""A frozen backbone's head has learnt the most of what it can after seeing this many."""

_PLENTY_OF_IMAGES = 12000
"""From here on, training a further stage gains more than its cost loses."""

_AMPLE_WORK = 6e12
"""The multiply-adds of 150 seconds on two cores."""

_SMALLEST_SIDE, _AMPLE_SIDE = 12, 52
"""In canvas pixels: small objects are lost below the first, and gain little above the second."""

NECK_COST = 3500
"""About the multiply-adds of an FPN and its heads for one pixel."""
_MOST_VIEWS = 32


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectorSpec(training.BackboneSpec):
    """What the specs of the detectors with an FPN have in common."""

    classes: tuple[str, ...]
    image_size: tuple[int, int]
    """Height and width of the canvas."""
    strides: tuple[int, ...]
    anchors: tuple[tuple[tuple[float, float], ...], ...] = ()
    """`[strides, anchors, 2]`: widths and heights on the canvas."""
    max_detections: int = 300
    tiling: Tiling | None = None
    """Where it is set, the canvas shows a tile and not a whole image."""

    def open(self, run: Run, model: Any) -> Any:
        detector = super().open(run, model)
        return TiledDetector(detector, self.tiling) if self.tiling else detector


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectorTraining:
    """The training settings that those detectors have in common."""

    frozen_stages: int
    pad_size: int
    """The most objects in one image."""
    batch_size: int
    learning_rate: float
    augmentation: Augmentation


def describe_plan(spec: DetectorSpec, settings: DetectorTraining, head: list[str]) -> list[str]:
    height, width = spec.image_size
    return [
        f"image size {width} x {height}, batch {settings.batch_size}, pad size {settings.pad_size}",
        f"backbone {spec.backbone}: {spec.stages} stages, {settings.frozen_stages} frozen",
        *head,
        f"learning rate {settings.learning_rate:.2g}",
        settings.augmentation.describe(),
    ]


def kept_from_init(request: training.Request, train: Dataset) -> dict[str, Any]:
    """Gives the network of the `--init` run if it knows one of these classes, or else nothing.

    What its head has learnt about a class holds only at its image size and with its anchors.
    """
    network = request.init.network if request.init else {}
    return network if set(network.get("classes", ())) & set(train.classes) else {}


def asked_long_side(request: training.Request, train: Dataset) -> int | None:
    """Gives the image size that the config asks for, or that `--init` keeps."""
    kept = kept_from_init(request, train)
    # An imported network resizes each image by its own rule, and has no canvas to keep.
    has_canvas = kept and not kept.get("keeps_shape")
    return request.config.image_size or (max(kept["image_size"]) if has_canvas else None)


def _long_side(
    config: Any, kind: BackboneKind, dataset: Dataset, objects: Objects, learns_fast: bool
) -> float:
    work, shape = work_allowed(config.time_allowed), usual_shape(dataset.image_sizes())
    cost = kind.training_cost(3, 3 * kind.pretrained, NECK_COST) * shape.prod()
    wanted_images = max(_ENOUGH_IMAGES if kind.pretrained else _PLENTY_OF_IMAGES, 3 * len(dataset))
    affordable = math.sqrt(work / wanted_images / cost)
    # A head that learns fast does best if a short run saves on images more than on their size.
    share = min(work / _AMPLE_WORK, 1) ** 0.75 if learns_fast else 1
    needed, ample = (side / objects.side(0.1) for side in (_SMALLEST_SIDE, _AMPLE_SIDE))
    largest = 320 if on_cpu() and config.epochs else 640
    usual = min(affordable / math.sqrt(share), ample * (1 if on_cpu() else 2), largest)
    # Small objects may claim a larger canvas than the time suggests, but not at any price.
    side = max(usual, min(needed, 2 * affordable, 1280), 128)
    least = tile_canvas() if isinstance(dataset, Tiles) else 128
    return min(side, max(np.median(dataset.image_sizes().max(axis=1)), least))


def _strides(kind: BackboneKind, objects: Objects, long_side: int) -> tuple[int, ...]:
    """Chooses strides at which a small object spans over one cell, and a large one few."""
    small, large = objects.side(0.1) * long_side, objects.side(0.9) * long_side
    finest = min(8 if small < 24 else 16 if small < 128 else 32, kind.strides[-1])
    coarsest = 32 if large > 192 else 16 if large > 48 else 8
    return tuple(stride for stride in kind.strides if finest <= stride <= max(coarsest, finest))


def derive_anchors(
    request: training.Request, train: Dataset, basics: "Basics", per_cell: int | None = None
) -> tuple:
    """Fits anchors `[strides, per_cell, 2]` to the objects as they are on the canvas."""
    earlier = request.init.network["anchors"] if request.init else None
    per_cell = per_cell or (len(earlier[0]) if earlier else 3)
    if earlier and kept_from_init(request, train) and len(earlier[0]) == per_cell:
        return earlier
    objects = measure_objects(train, usual_shape(train.image_sizes()), request.source_name)
    long_side, scales = max(basics.network["image_size"]), len(basics.network["strides"])
    sample = np.random.default_rng(0).permutation(len(objects.sizes))[:20000]
    sizes, weights = objects.sizes[sample] * long_side, objects.weights[sample]
    fitted = ops.fit_anchors(jax.random.key(0), sizes, weights, count=scales * per_cell)
    anchors = np.maximum(np.asarray(fitted, np.float64), 1).round(1).reshape(scales, per_cell, 2)
    return tuple(tuple(map(tuple, scale)) for scale in anchors.tolist())


def _batch_size(images_seen: float, pixels: int) -> int:
    """Chooses the largest batch that leaves about 1,000 steps, in whole mosaic groups."""
    most_images, most_pixels = (8, 8 * 448**2) if on_cpu() else (64, 16 * 640**2)
    devices = jax.device_count()
    per_device = min(images_seen / 1000 / devices, most_images, most_pixels / pixels)
    return devices * 2 ** int(math.log2(max(per_device, MOSAIC_GROUP)))


def _augmentation(flip: bool, epochs: float, mosaic: float | None) -> Augmentation:
    """Chooses the augmentation, which pays to be strong only over many epochs."""
    scale = round(float(np.interp(epochs, [20, 50], [0.25, 0.5])), 2)
    if mosaic is None:
        mosaic = round(float(np.interp(epochs, [60, 300], [0, 0.5])), 1)
    return Augmentation(flip=flip, scale=scale, mosaic=mosaic)


def _frozen_stages(
    asked: int | None, kind: BackboneKind, stages: int, images_seen: Callable[[int], float]
) -> int:
    if asked is not None or not kind.pretrained:
        return min(asked or 0, stages)
    return next((n for n in range(1, stages) if images_seen(n) > _PLENTY_OF_IMAGES), stages)


def storing_pays(kind: BackboneKind, stages: int, frozen: int) -> bool:
    """Whether stored features would give over twice the steps, which makes up for fewer views."""
    return frozen == stages and sum(kind.costs[:stages]) > 3 * (3 * NECK_COST)


def most_views(config: Any, pays: bool = True) -> int:
    """Chooses the most views of each image whose frozen features are stored."""
    if config.views is not None or not (pays and on_cpu()):
        return config.views or 0
    return min(math.ceil(config.epochs / 4), _MOST_VIEWS) if config.epochs else _MOST_VIEWS


class Basics(NamedTuple):
    """The fields of a `DetectorSpec`, and the training settings, for a task to complete."""

    network: dict[str, Any]
    training: DetectorTraining


def derive_basics(
    request: training.Request,
    train: Dataset,
    val: Dataset,
    *,
    strides: tuple[int, ...] | None = None,
    stages: int | None = None,
    mosaic: float | None = None,
    backbone: str = DEFAULT_BACKBONE,
    learns_fast: bool = False,
) -> Basics:
    """Derives all but a detector's head. `--init` keeps its backbone, stages and strides.

    `learns_fast` says that on a pretrained backbone the head is useful after a few hundred steps.
    """
    config, earlier = request.config, request.init.network if request.init else {}
    (backbone, kind), shape = request.choose_backbone(backbone), usual_shape(train.image_sizes())
    objects = measure_objects(train, shape, request.source_name)
    long_side = asked_long_side(request, train) or _long_side(
        config, kind, train, objects, learns_fast and kind.pretrained
    )
    canvas = canvas_of(long_side, shape)
    strides = tuple(
        sorted(set(earlier.get("strides", strides) or _strides(kind, objects, max(canvas))))
    )
    if not earlier and strides[-1] > kind.strides[-1]:
        raise UserError(
            f"the backbone ends at stride {kind.strides[-1]}, so it has no {strides[-1]}"
        )
    # The last stage adds context, which only large objects need enough to pay for on a CPU.
    deep = not on_cpu() or 32 in strides or objects.side(0.9) * max(canvas) > 112
    depth = request.stages(kind, stages or (4 if deep else 3))

    def images_seen(frozen: int) -> float:
        if config.epochs:
            return config.epochs * len(train)
        cost = kind.training_cost(depth, frozen, NECK_COST) * math.prod(canvas)
        return work_allowed(config.time_allowed) / cost

    frozen = _frozen_stages(request.frozen_stages(), kind, depth, images_seen)
    settings = DetectorTraining(
        frozen_stages=frozen,
        pad_size=max(len(example.labels) for example in (*train, *val)),
        batch_size=config.batch_size or _batch_size(images_seen(frozen), math.prod(canvas)),
        # A backbone that is pretrained and also trained would forget at the higher rate.
        learning_rate=config.learning_rate
        or (3e-3 if kind.pretrained and frozen < depth else 1e-2),
        augmentation=_augmentation(
            choose_flip(config, train), images_seen(frozen) / len(train), mosaic
        ),
    )
    network = {"backbone": backbone, "stages": depth, "strides": strides, "image_size": canvas}
    tiling = train.tiling if isinstance(train, Tiles) else None
    return Basics(network | {"classes": tuple(train.classes), "tiling": tiling}, settings)
