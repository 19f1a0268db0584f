"""Deriving a faces plan from the pictures and the devices."""

import math

import jax

from jaxvision.config.faces import FacesConfig
from jaxvision.config.training import require
from jaxvision.data import Augmentation, read_image
from jaxvision.data.drawings import are_drawings
from jaxvision.data.people import People
from jaxvision.data.portraits import ORIENTATIONS
from jaxvision.faces.plan import FacesPlan
from jaxvision.training.devices import on_cpu

_PHOTOGRAPHS = Augmentation(scale=0.08, stretch=0.05, shift=0.04, rotation=8)
_MUCH_SEEN_PHOTOGRAPHS = Augmentation(scale=0.15, shift=0.06, rotation=12, colour=0.3)
"""On an accelerator each picture comes round hundreds of times."""
_DRAWINGS = Augmentation(flip=False, scale=0.15, stretch=0.3, shift=0.06, rotation=15, colour=0)
_MARGINS = {"arcface": 0.2, "contrastive": 1.0, "pairs": 0.0}
_TRIPLET_MARGIN = 0.3


def _shows_drawings(config: FacesConfig, train: People) -> bool:
    if config.subject:
        return config.subject == "drawings"
    sample = train.sample(each=1, total=32).faces
    return are_drawings(face.read(lambda s: read_image(s, size=(96, 96))) for face in sample)


def _people_per_batch(config: FacesConfig, each: int, classes: int) -> int:
    unit = math.lcm(each, jax.local_device_count())
    if size := config.batch_size:
        fits = size % unit == 0 and size >= 2 * each
        require(fits, "batch_size", f"a multiple of {unit}, and {2 * each} or more", size)
        return size // each
    wanted = min(128 if on_cpu() else 256, max(classes * each, 32))
    return math.ceil(max(wanted, 2 * each) / unit) * unit // each


def derive_plan(config: FacesConfig, train: People) -> FacesPlan:
    drawings = _shows_drawings(config, train)
    backbone = config.backbone or ("tiny" if on_cpu() or drawings else "resnet18")
    pretrained = backbone != "tiny"
    side = config.image_size or (48 if drawings else 128 if pretrained and not on_cpu() else 64)
    loss = config.loss or "arcface"
    people = len(train.with_several_pictures().groups)
    each = config.images_per_person or (2 if loss == "arcface" else 4)
    photographs = _PHOTOGRAPHS if on_cpu() else _MUCH_SEEN_PHOTOGRAPHS
    classes = people * (ORIENTATIONS if drawings else 1)
    return FacesPlan(
        drawings=drawings,
        image_size=side,
        backbone=backbone,
        stages=3 if side <= 96 else 4,
        embedding_size=config.embedding_size,
        people=people,
        loss=loss,
        margin=_MARGINS.get(loss, _TRIPLET_MARGIN) if config.margin is None else config.margin,
        difference=config.difference,
        people_per_batch=_people_per_batch(config, each, classes),
        images_per_person=each,
        learning_rate=config.learning_rate or (2e-3 if pretrained else 6e-3),
        weight_decay=0.05,
        augmentation=_DRAWINGS if drawings else photographs,
    )
