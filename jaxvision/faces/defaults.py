"""Deriving a faces plan from the images and the devices."""

import math
from typing import NamedTuple

import jax

from jaxvision.backend import on_cpu
from jaxvision.config.faces import FacesConfig
from jaxvision.config.training import require
from jaxvision.data import Augmentation, read_image
from jaxvision.data.identities import People
from jaxvision.data.identities.batches import ORIENTATIONS
from jaxvision.data.identities.drawings import are_drawings
from jaxvision.faces.plan import FacesPlan
from jaxvision.run import Run


class Recipe(NamedTuple):
    backbone: str
    image_size: int
    learning_rate: float
    arcface_margin: float
    arcface_scale: float
    augmentation: Augmentation


# ArcFace's own margin of 0.5 and scale of 64 are for 85,000 people and days of training.
PHOTOGRAPHS = Recipe(
    backbone="tiny",
    image_size=64,
    learning_rate=6e-3,
    arcface_margin=0.2,
    arcface_scale=16,
    augmentation=Augmentation(scale=0.08, stretch=0.05, shift=0.04, rotation=8),
)
PHOTOGRAPHS_ON_ACCELERATORS = Recipe(
    backbone="resnet18",
    image_size=128,
    learning_rate=2e-3,
    arcface_margin=0.3,
    arcface_scale=24,
    augmentation=Augmentation(scale=0.15, shift=0.06, rotation=12, colour=0.3),
)
DRAWINGS = Recipe(
    backbone="tiny",
    image_size=48,
    learning_rate=4e-3,
    arcface_margin=0.1,
    arcface_scale=12,
    augmentation=Augmentation(
        flip=False, scale=0.2, stretch=0.5, shift=0.08, rotation=22, colour=0
    ),
)
_PRETRAINED_RATE = 2e-3
_TRIPLET_MARGIN = 0.3


def _shows_drawings(config: FacesConfig, train: People) -> bool:
    if config.init:
        drawings = Run.open(config.init).read_plan(FacesPlan).drawings
        kept = "drawings" if drawings else "photographs"
        require(config.subject in (None, kept), "subject", f"{kept}, as in --init", config.subject)
        require(not (drawings and config.align), "align", "for faces", "drawings")
        return drawings
    if config.subject or config.align:
        return config.subject == "drawings"
    sample = train.sample(each=1, total=32).faces
    return are_drawings(face.read(lambda s: read_image(s, size=(96, 96))) for face in sample)


def _people_per_batch(config: FacesConfig, each: int, classes: int) -> int:
    unit = math.lcm(each, jax.device_count())
    if size := config.batch_size:
        fits = size % unit == 0 and size >= 2 * each
        require(fits, "batch_size", f"a multiple of {unit}, and {2 * each} or more", size)
        return size // each
    wanted = min(128 if on_cpu() else 256, max(classes * each, 32))
    return math.ceil(max(wanted, 2 * each) / unit) * unit // each


def derive_plan(config: FacesConfig, train: People, *, aligned: bool = False) -> FacesPlan:
    drawings = _shows_drawings(config, train)
    recipe = DRAWINGS if drawings else PHOTOGRAPHS if on_cpu() else PHOTOGRAPHS_ON_ACCELERATORS
    backbone, side = config.backbone or recipe.backbone, config.image_size or recipe.image_size
    rate = recipe.learning_rate if backbone == "tiny" else _PRETRAINED_RATE
    loss = config.loss
    margins = {"arcface": recipe.arcface_margin, "contrastive": 1.0, "pairs": 0.0}
    people = len(train.with_several_images().groups)
    classes = people * (ORIENTATIONS if drawings else 1)
    each = config.images_per_person or (2 if loss == "arcface" else 4)
    return FacesPlan(
        drawings=drawings,
        image_size=side,
        backbone=backbone,
        stages=3 if side <= 96 else 4,
        embedding_size=config.embedding_size,
        people=people,
        loss=loss,
        margin=margins.get(loss, _TRIPLET_MARGIN) if config.margin is None else config.margin,
        arcface_scale=recipe.arcface_scale,
        difference=config.difference,
        people_per_batch=_people_per_batch(config, each, classes),
        images_per_person=each,
        learning_rate=config.learning_rate or rate,
        augmentation=recipe.augmentation,
        aligned=aligned,
    )
