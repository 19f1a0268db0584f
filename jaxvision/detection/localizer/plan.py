"""Everything that defines a localizer run, and deriving it from the data and the time allowed."""

import dataclasses
import math
from pathlib import Path

import jax
from flax import nnx

from jaxvision import models
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.detection import LocalizerConfig
from jaxvision.data import Augmentation, Dataset
from jaxvision.data.letterbox import canvas_of, usual_shape
from jaxvision.detection.measurements import measure_objects
from jaxvision.models.backbones import BACKBONES, training_cost
from jaxvision.models.locator import HEAD_COST, Localizer

_ENOUGH_IMAGES = {"tiny": 25000, "resnet18": 6000, "resnet50": 6000}
"""The canvas shrinks until the run gets to see this many."""
_AMPLE_SIDE = 96
"""In canvas pixels. An object gains little from being larger."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalizerPlan:
    NETWORK = ("backbone", "frozen_stages")

    classes: tuple[str, ...]
    image_size: tuple[int, int]
    """Height and width of the canvas."""
    backbone: str
    frozen_stages: int
    loss: str
    batch_size: int
    learning_rate: float
    augmentation: Augmentation

    def build_model(self, *, weights: Path | None = None, seed: int = 0) -> Localizer:
        rngs = nnx.Rngs(seed)
        backbone = models.Backbone(
            self.backbone, frozen_stages=self.frozen_stages, weights=weights, rngs=rngs
        )
        return Localizer(backbone, len(self.classes), rngs=rngs)

    def describe(self) -> str:
        height, width = self.image_size
        return (
            f"  image size {width} x {height}, batch {self.batch_size}\n"
            f"  backbone {self.backbone}: {self.frozen_stages} stages frozen\n"
            f"  loss {self.loss}, learning rate {self.learning_rate:.2g}"
        )


def _canvas(config: LocalizerConfig, train: Dataset, frozen: int) -> tuple[int, int]:
    shape = usual_shape(train.image_sizes())
    ample = _AMPLE_SIDE / measure_objects(train, shape, config.data).side(0.5)
    work = max(_ENOUGH_IMAGES[config.backbone], 3 * len(train)) * shape.prod()
    work *= training_cost(config.backbone, 4, frozen, HEAD_COST)
    limits = (ample, 192) if on_cpu() else (2 * ample, 384)
    derived = max(96, min(math.sqrt(work_allowed(config.time_allowed) / work), *limits))
    return canvas_of(config.image_size or derived, shape)


def derive_plan(config: LocalizerConfig, train: Dataset) -> LocalizerPlan:
    pretrained = BACKBONES[config.backbone].repository is not None
    usual = pretrained * (4 if on_cpu() else 2)
    frozen = usual if config.frozen_stages is None else config.frozen_stages
    return LocalizerPlan(
        classes=tuple(train.classes),
        image_size=_canvas(config, train, frozen),
        backbone=config.backbone,
        frozen_stages=frozen,
        loss=config.loss,
        batch_size=config.batch_size or jax.device_count() * (8 if on_cpu() else 32),
        # A backbone that is pretrained and also trained would forget at the higher rate.
        learning_rate=config.learning_rate or (2e-3 if pretrained and frozen < 4 else 6e-3),
        augmentation=Augmentation(
            flip=config.flip, scale=0.5, stretch=0.25, shift=0.15, colour=0.3
        ),
    )
