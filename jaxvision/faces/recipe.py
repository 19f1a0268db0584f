"""`jaxvision train faces`: defaults derived from the images and the devices, and the recipe."""

import dataclasses
import hashlib
import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxvision import data, training
from jaxvision.backend import on_cpu
from jaxvision.config.backbones import is_pretrained
from jaxvision.config.faces import FacesConfig
from jaxvision.config.training import require
from jaxvision.data import Augmentation, People, Portraits
from jaxvision.data.identities.drawings import are_drawings
from jaxvision.data.io.images import read_image
from jaxvision.errors import UserError
from jaxvision.faces import typicality
from jaxvision.faces.alignment import (
    COPY,
    check_alignment,
    copy_run,
    find_aligner,
    open_aligner,
)
from jaxvision.faces.embedder import PUBLISHED_NETWORKS, FacesSpec
from jaxvision.faces.leakage import new_people
from jaxvision.faces.objective import FacesTraining, make_loss
from jaxvision.faces.validation import make_validation, read_sample
from jaxvision.models.faces.facenet import FACENET, FaceNet
from jaxvision.models.faces.sface import SFACE, SFace


class _Preset(NamedTuple):
    backbone: str
    image_size: int
    learning_rate: float
    arcface_margin: float
    arcface_scale: float
    augmentation: Augmentation


# ArcFace's own margin of 0.5 and scale of 64 are for 85,000 people and days of training.
PHOTOGRAPHS = _Preset(
    backbone="tiny",
    image_size=64,
    learning_rate=6e-3,
    arcface_margin=0.2,
    arcface_scale=16,
    augmentation=Augmentation(scale=0.08, stretch=0.05, shift=0.04, rotation=8),
)

PHOTOGRAPHS_ON_ACCELERATORS = _Preset(
    backbone="resnet18",
    image_size=128,
    learning_rate=2e-3,
    arcface_margin=0.3,
    arcface_scale=24,
    augmentation=Augmentation(scale=0.15, shift=0.06, rotation=12, colour=0.3),
)

DRAWINGS = _Preset(
    backbone="tiny",
    image_size=48,
    learning_rate=4e-3,
    arcface_margin=0.1,
    arcface_scale=12,
    augmentation=Augmentation(
        flip=False, scale=0.2, stretch=0.5, shift=0.08, rotation=22, colour=0
    ),
)

FINE_TUNING_SFACE = PHOTOGRAPHS._replace(
    arcface_margin=0.4,
    arcface_scale=32,
    augmentation=Augmentation(scale=0.03, stretch=0.02, shift=0.02, rotation=3),
)

_PRETRAINED_RATE = 2e-3

_TRIPLET_MARGIN = 0.3
_LATE_RATE = 1 / 32
"""A factor on the learning rate of a published network's late layers, which have no BatchNorm."""
_CENTRE_LENGTH = 0.5
"""About that of a random class centre."""
_HEADS: dict[str, Any] = {"arcface": "centres", "pairs": "pairs"}
_VALIDATION_IMAGES = 1000
_COLLAPSED = 1e-3
"""A squared distance. Unit vectors that are spread out are about 2 apart."""


def _shows_drawings(config: FacesConfig, earlier: FacesSpec | None, train: People) -> bool:
    if earlier:
        drawings = earlier.drawings
        kept = "drawings" if drawings else "photographs"
        require(config.subject in (None, kept), "subject", f"{kept}, as in --init", config.subject)
        require(not (drawings and config.align), "align", "for faces", "drawings")
        return drawings
    if config.subject or config.align:
        return config.subject == "drawings"
    sample = train.sample(each=1, total=32).faces
    return are_drawings(face.read(lambda s: read_image(s, size=(96, 96))) for face in sample)


def _people_per_batch(config: FacesConfig, spec: FacesSpec, each: int) -> int:
    unit = math.lcm(each, jax.device_count())
    if size := config.batch_size:
        fits = size % unit == 0 and size >= 2 * each
        require(fits, "batch_size", f"a multiple of {unit}, and {2 * each} or more", size)
        return size // each
    most = (32 if spec.backbone == SFACE else 128) if on_cpu() else 256
    wanted = min(most, max(spec.people * spec.orientations * each, 32))
    return math.ceil(max(wanted, 2 * each) / unit) * unit // each


def _network(request: training.Request[FacesConfig], preset: _Preset, drawings: bool) -> FacesSpec:
    """Derives the spec of a new network, for a run without `--init`."""
    config, (backbone, kind) = request.config, request.choose_backbone(preset.backbone)
    side = config.image_size or preset.image_size
    stages = request.stages(kind, 3 if side <= 96 else 4)
    return FacesSpec(
        backbone=backbone,
        stages=stages,
        image_size=side,
        embedding_size=config.embedding_size,
        drawings=drawings,
    )


def derive(
    request: training.Request[FacesConfig], train: People, *, aligned: bool = False
) -> tuple[FacesSpec, FacesTraining]:
    config, earlier, loss = request.config, request.earlier(FacesSpec), request.config.loss
    drawings, names = _shows_drawings(config, earlier, train), train.with_several_images().groups
    preset = DRAWINGS if drawings else PHOTOGRAPHS if on_cpu() else PHOTOGRAPHS_ON_ACCELERATORS
    hashes = " ".join(hashlib.sha256(ascii(name).encode()).hexdigest()[:8] for name in names)
    spec = dataclasses.replace(
        earlier or _network(request, preset, drawings),
        aligned=aligned,
        head=_HEADS.get(loss),
        people=len(names),
        identities=hashes,
    )
    preset = FINE_TUNING_SFACE if spec.backbone == SFACE else preset
    pretrained = spec.backbone in PUBLISHED_NETWORKS or is_pretrained(spec.backbone)
    margins = {"arcface": preset.arcface_margin, "contrastive": 1.0, "pairs": 0.0}
    each = config.images_per_person or (2 if loss == "arcface" else 4)
    return spec, FacesTraining(
        loss=loss,
        margin=margins.get(loss, _TRIPLET_MARGIN) if config.margin is None else config.margin,
        arcface_scale=preset.arcface_scale,
        difference=config.difference,
        people_per_batch=_people_per_batch(config, spec, each),
        images_per_person=each,
        learning_rate=config.learning_rate
        or (_PRETRAINED_RATE if pretrained else preset.learning_rate),
        augmentation=preset.augmentation,
    )


def _stop_if_collapsed(folder: Path, step: int, metrics: dict[str, float]) -> None:
    if (distance := metrics.get("negative_distance", math.inf)) < _COLLAPSED:
        raise UserError(
            f"{folder}: step {step}: the embeddings have collapsed: different people are "
            f"{distance:.1g} apart; check that their images differ, or try "
            "--loss semi_hard or a lower --learning-rate in a new run"
        )


def _summary(spec: FacesSpec, settings: FacesTraining, train: People, val: People) -> str:
    paired, side = len(train.with_several_images()), spec.image_size
    subject = "aligned " * spec.aligned + ("drawings" if spec.drawings else "photographs")
    lines = [
        f"{paired} training images of {spec.people} people, {len(val.groups)} held out",
        f"{subject} at {side} x {side}, in batches of "
        f"{settings.people_per_batch} people x {settings.images_per_person}",
        f"backbone {spec.backbone}: {spec.stages} stages, embedding {spec.embedding_size}",
        f"loss {settings.loss}, margin {settings.margin:g}, "
        f"learning rate {settings.learning_rate:.2g}",
    ]
    if single := len(train) - paired:
        lines.insert(1, f"{single} people with one image make no pair and are not trained on")
    return "\n  ".join(lines)


def _what_trains(spec: FacesSpec) -> dict[str, Any]:
    if spec.backbone not in PUBLISHED_NETWORKS:
        return {}
    network = FaceNet if spec.backbone == FACENET else SFace
    slow = dict.fromkeys(network.LATE_LAYERS, _LATE_RATE)
    return {"frozen": network.EARLY_LAYERS, "learning_rates": slow}


def _centre_on_people(model: Any, spec: FacesSpec, portraits: Portraits) -> None:
    """Starts each person's centre at their embedding. Random ones would undo a good network."""
    pairs = [portraits[i] for group in portraits.people.groups.values() for i in group[:2]]
    embeddings = spec.predictor(model, {}).embed_prepared(pairs)
    centres = np.reshape(embeddings, (spec.people, 2, -1)).mean(axis=1)
    model.head.centres.set_value(jax.device_put(_CENTRE_LENGTH * centres))


def _save_typical(train: Portraits, val: Portraits, path: Path) -> None:
    typicality.fit_typical(train, val).save(path)


def make_recipe(request: training.Request[FacesConfig]) -> training.Recipe:
    """Turns a `FacesConfig` into a recipe. Users call `jaxvision.recipe`."""
    config, run = request.config, request.run
    aligner = find_aligner(request)
    align = open_aligner(aligner) if aligner else None
    splits = request.open_data(data.PeopleSplits)
    train, val = splits.for_training()
    run.use_data(splits.fingerprint())
    spec, settings = request.plan(
        FacesSpec, FacesTraining, lambda: derive(request, train, aligned=bool(align))
    )
    rate, prepare = config.false_accept_rate, partial(spec.prepare, align=align)
    if config.init:
        val = new_people(run, request.remaining_init, spec, splits)
    if align:
        check_alignment(align, train, spec.image_size, splits.name)
    portraits = Portraits(train.with_several_images(), prepare)
    portraits.preload()
    held_out = read_sample(prepare, val, rate, _VALIDATION_IMAGES)
    shape = {"people": settings.people_per_batch, "each": settings.images_per_person}
    files = {COPY: partial(copy_run, aligner.folder)} if aligner else {}
    if not spec.is_robust:
        files[typicality.FILE] = partial(_save_typical, portraits, held_out)
    recipe = request.recipe(
        spec,
        settings,
        summary=_summary(spec, settings, train, val),
        loss_fn=make_loss(settings, request.loss),
        batches=data.people_batches(
            portraits, **shape, orientations=spec.orientations, seed=config.seed
        ),
        steps_per_epoch=len(portraits) / settings.batch_size,
        validation=make_validation(spec, held_out, rate, settings.batch_size),
        watch=partial(_stop_if_collapsed, run.folder),
        files=files,
        **_what_trains(spec),
    )
    if spec.backbone == SFACE and spec.head == "centres":
        _centre_on_people(recipe.model, spec, portraits)
    return recipe
