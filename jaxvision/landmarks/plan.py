"""Everything that defines a landmarks run, and deriving it from the data and the time allowed."""

import dataclasses
import math
from pathlib import Path

import jax
import numpy as np
from flax import nnx

from jaxvision import models
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.detection import LandmarksConfig
from jaxvision.data import Augmentation, Subjects
from jaxvision.data.letterbox import canvas_of, usual_shape
from jaxvision.landmarks.schema import KeypointSchema, measure_schema
from jaxvision.models.backbones import training_cost
from jaxvision.models.locator import HEAD_COST, LandmarkNet
from jaxvision.run import Run

_ENOUGH_IMAGES = {"tiny": 50000, "resnet18": 8000, "resnet50": 8000}
"""The canvas shrinks until the run gets to see this many."""
_ENOUGH_FOR_TINY = 500
"""With this many subjects, a CPU gains more from tiny's speed than from ImageNet weights."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LandmarksPlan:
    NETWORK = ("backbone", "stages", "frozen_stages")

    anatomy: KeypointSchema
    image_size: tuple[int, int]
    """Height and width of the canvas."""
    backbone: str
    stages: int
    frozen_stages: int
    batch_size: int
    learning_rate: float
    augmentation: Augmentation

    @property
    def classes(self) -> tuple[str, ...]:
        return self.anatomy.names

    def with_one_more_class(self) -> "LandmarksPlan":
        anatomy = dataclasses.replace(self.anatomy, names=(*self.classes, ""))
        return dataclasses.replace(self, anatomy=anatomy)

    def build_model(self, *, weights: Path | None = None, seed: int = 0) -> LandmarkNet:
        rngs, frozen = nnx.Rngs(seed), self.frozen_stages
        backbone = models.Backbone(
            self.backbone, stages=self.stages, frozen_stages=frozen, weights=weights, rngs=rngs
        )
        return LandmarkNet(backbone, len(self.anatomy.names), rngs=rngs)

    def describe(self) -> str:
        (height, width), mirror = self.image_size, self.anatomy.mirror
        swaps = sum(index < other for index, other in enumerate(mirror or ()))
        flips = f"flips swap {swaps} pair(s) of points" if self.augmentation.flip else "no flips"
        return (
            f"  image size {width} x {height}, batch {self.batch_size}, {flips}"
            f"{'' if mirror else ', since left and right points cannot be paired'}\n"
            f"  backbone {self.backbone}: {self.stages} stages, {self.frozen_stages} frozen\n"
            f"  learning rate {self.learning_rate:.2g}"
        )


def _backbone_and_frozen(config: LandmarksConfig, subjects: int) -> tuple[str, int]:
    wants_resnet = config.weights or config.frozen_stages
    suits_tiny = on_cpu() and subjects >= _ENOUGH_FOR_TINY and not wants_resnet
    backbone = config.backbone or ("tiny" if suits_tiny else "resnet18")
    usual = 4 if on_cpu() and backbone != "tiny" else 0
    return backbone, usual if config.frozen_stages is None else config.frozen_stages


def _canvas(
    config: LandmarksConfig, train: Subjects, backbone: str, frozen: int
) -> tuple[int, int]:
    shape = usual_shape(train.sizes())
    work = max(_ENOUGH_IMAGES[backbone], 3 * len(train)) * shape.prod()
    work *= training_cost(backbone, 3, frozen, HEAD_COST)
    # A ResNet's features suit things of about the size that they have in ImageNet.
    ample = max(np.median(train.sizes().max(axis=1)), 64 if backbone == "tiny" else 128)
    affordable = math.sqrt(work_allowed(config.time_allowed) / work)
    derived = max(64, min(affordable, ample, 128 if on_cpu() else 256))
    return canvas_of(config.image_size or derived, shape)


def derive_plan(config: LandmarksConfig, train: Subjects) -> LandmarksPlan:
    anatomy = measure_schema(train, config.data)
    backbone, frozen = _backbone_and_frozen(config, len(train))
    canvas = _canvas(config, train, backbone, frozen)
    stages, flip = 3 if max(canvas) <= 128 else 4, config.flip and anatomy.mirror is not None
    if config.init:
        stages = Run.open(config.init).read_plan(LandmarksPlan).stages
    per_device = 64 if not on_cpu() else 32 if backbone == "tiny" else 8
    fine_tunes = backbone != "tiny" and frozen < stages
    return LandmarksPlan(
        anatomy=anatomy,
        image_size=canvas,
        backbone=backbone,
        stages=stages,
        frozen_stages=min(frozen, stages),
        batch_size=config.batch_size or jax.device_count() * per_device,
        learning_rate=config.learning_rate or (2e-3 if fine_tunes else 1e-2),
        augmentation=Augmentation(flip=flip, scale=0.25, shift=0.1, rotation=25, colour=0.3),
    )
