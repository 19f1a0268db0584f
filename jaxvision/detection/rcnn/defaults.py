"""Deriving a plan from the data, the devices and the time allowed.

The backbone is most of the work here as in YOLO, so the canvas, the stages and the anchors follow
the same rules. What is left is to size the pyramid, the box head and the numbers of regions.
"""

import dataclasses

import jax
import numpy as np

from jaxvision.config.rcnn import RegionsConfig
from jaxvision.config.run import Run
from jaxvision.data import Dataset
from jaxvision.detection.defaults import Basics, derive_basics
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.models.backbones import BACKBONES
from jaxvision.training.devices import on_cpu

_CHOSEN = ("proposals", "sampled_regions", "width", "head_width")


def _in_eights(count: float, least: int, most: int) -> int:
    return int(np.clip(8 * np.ceil(count / 8), least, most))


def _faster(basics: Basics) -> RcnnPlan:
    """On a CPU the pyramid is thin where it has many cells, and the box head reads about 3,200."""
    thin, objects = basics["strides"][0] <= 8, basics["pad_size"]
    width, pooled_size = ((64, 7) if thin else (128, 5)) if on_cpu() else (192, 7)
    proposals = _in_eights(5 * objects, 48 if on_cpu() else 304, max(1000, 2 * objects))
    return RcnnPlan(
        **basics,
        kind="faster-rcnn",
        normalized=True,
        width=width,
        pooled_size=pooled_size,
        head_width=(128 if len(basics["classes"]) < 20 else 256) if on_cpu() else 512,
        proposals=proposals,
        proposals_per_level=4 * proposals,
        max_detections=max(100, 2 * objects),
        sampled_regions=_in_eights(2 * objects, 32 if on_cpu() else 128, 512),
    )


def _fast(plan: RcnnPlan) -> RcnnPlan:
    """Selective search has seen the whole picture, so there is no mosaic."""
    return dataclasses.replace(
        plan,
        kind="fast-rcnn",
        strides=plan.strides[:1],
        anchors=(),
        proposals=512 if on_cpu() else 2000,
        sampled_regions=max(plan.sampled_regions, 64),
        augmentation=dataclasses.replace(plan.augmentation, mosaic=0.0),
    )


def _cropping(plan: RcnnPlan, config: RegionsConfig) -> RcnnPlan:
    """Each region costs a pass of the backbone, so they are few, and 64 or 128 pixels a side."""
    pretrained = BACKBONES[plan.backbone].repository is not None
    frozen = 4 * pretrained if config.frozen_stages is None else config.frozen_stages
    return dataclasses.replace(
        _fast(plan),
        kind="rcnn",
        stages=4,
        frozen_stages=frozen,
        strides=(16,),
        width=128,
        pooled_size=4 if on_cpu() else 8,
        proposals=192 if on_cpu() else 1000,
        sampled_regions=16 if on_cpu() else 32,
        batch_size=config.batch_size or 4 * jax.device_count(),
        learning_rate=config.learning_rate or (3e-3 if pretrained and frozen < 4 else 1e-2),
    )


def _for_imported(config: RegionsConfig) -> RegionsConfig:
    """A detector that is trained already needs few images, a larger canvas and a gentle rate."""
    if not config.init or Run.open(config.init).read_plan(RcnnPlan).normalized:
        return config
    side, batch = (320, 2) if on_cpu() else (800, 8)
    return dataclasses.replace(
        config,
        image_size=config.image_size or side,
        batch_size=config.batch_size or batch * jax.device_count(),
        learning_rate=config.learning_rate or 3e-4,
    )


def derive_plan(kind: str, config: RegionsConfig, train: Dataset, val: Dataset) -> RcnnPlan:
    plan = _faster(derive_basics(_for_imported(config), train, val))
    if kind != "faster-rcnn":
        plan = _cropping(plan, config) if kind == "rcnn" else _fast(plan)
    chosen = {name: getattr(config, name) or getattr(plan, name) for name in _CHOSEN}
    return dataclasses.replace(plan, **chosen, proposals_per_level=4 * chosen["proposals"])
