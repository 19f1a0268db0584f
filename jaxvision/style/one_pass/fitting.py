"""`jaxvision train style`."""

import math
import zlib
from functools import partial

import jax
import numpy as np
from jaxtyping import Array

from jaxvision import data, training
from jaxvision.config.style import StyleConfig
from jaxvision.data.boxes import fingerprint
from jaxvision.data.io.outputs import write_image
from jaxvision.models.style import Painter
from jaxvision.models.vgg import layers_up_to, load_vgg, vgg_file
from jaxvision.run import Clock, Run
from jaxvision.style.images import VGG_BYTES_PER_PIXEL, require_memory, resize, shape_at
from jaxvision.style.objective import Objective, make_objective
from jaxvision.style.one_pass.evaluation import mean_costs
from jaxvision.style.one_pass.photographs import Squares
from jaxvision.style.one_pass.plan import StylePlan, derive_plan
from jaxvision.training.guards import locked
from jaxvision.training.step import Metrics

_AUGMENTATION = data.Augmentation(scale=0.2, shift=0.05, colour=0.3)
_MAX_VALIDATION_IMAGES = 32


def _loss(model: Painter, batch: Array, keys: Array, objective: Objective) -> tuple[Array, Metrics]:
    photographs, _ = data.augment_images(keys, batch, settings=_AUGMENTATION)
    costs = objective(model(photographs), objective.content_of(photographs))
    return costs.total.mean(), {"content": costs.content.mean(), "style": costs.style.mean()}


def _require_room_for_a_batch(plan: StylePlan) -> None:
    name, shape = f"a batch of {plan.batch_size}", (plan.image_size, plan.image_size)
    # The network that is trained needs about half as much again as VGG.
    each = math.ceil(1.5 * VGG_BYTES_PER_PIXEL * plan.batch_size / jax.device_count())
    require_memory(name, shape, "--image-size or --batch-size", bytes_per_pixel=each)


def _read_paintings(config: StyleConfig, plan: StylePlan) -> list[np.ndarray]:
    """At the size that training sees them."""
    paintings = []
    for path in config.style:
        painting = data.read_image(path)
        shape = shape_at(painting.shape, plan.image_size * config.style_scale)
        require_memory(path, shape, "--image-size or --style-scale")
        paintings.append(resize(painting, shape))
    return paintings


def _keep_paintings(run: Run, plan: StylePlan, paintings: list[np.ndarray]) -> None:
    with locked(run.folder):
        run.save()
        for path, painting in zip(plan.painting_files(run.folder), paintings, strict=True):
            if jax.process_index() == 0:
                write_image(path, painting)


def _validation(objective: Objective, plan: StylePlan, val: data.Dataset) -> training.Validation:
    squares = Squares(val, plan.image_size)
    squares.preload()
    measure = partial(mean_costs, objective, squares, plan.batch_size)
    return training.Validation(measure, score=None, cost=0.6 * len(val) / plan.batch_size)


def train(config: StyleConfig, run: Run, clock: Clock) -> None:
    layers_up_to(config.backbone, config.layers)
    plan = run.settle_plan(config, StylePlan, derive_plan)
    _require_room_for_a_batch(plan)
    paintings = _read_paintings(config, plan)
    train_set, val_set = data.Splits(config.data, need_labels=False).for_training()
    val_set = val_set[:: math.ceil(len(val_set) / _MAX_VALIDATION_IMAGES)]
    styles = "".join(f"{zlib.crc32(painting.tobytes()):08x}" for painting in paintings)
    run.use_data(fingerprint(train_set, val_set) + styles)
    examples = Squares(train_set, plan.image_size)
    examples.preload()
    with clock.paused():
        weights = config.weights or vgg_file(config.backbone)
    vgg = load_vgg(config.backbone, config.layers, weights=weights)
    objective = make_objective(config, vgg, paintings, plan.image_size)
    validation = _validation(objective, plan, val_set)
    if not run.read_only:
        _keep_paintings(run, plan, paintings)
    training.fit_run(
        run,
        config,
        clock,
        summary=f"{len(train_set)} training images, {len(val_set)} held out\n{plan.describe()}",
        model=plan.build_model(seed=config.seed),
        loss_fn=_loss,
        constants=(objective,),
        learning_rate=plan.learning_rate,
        batches=data.shuffled_batches(examples, plan.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / plan.batch_size,
        validation=validation,
    )
