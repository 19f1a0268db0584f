"""`jaxvision train style`, which trains a transform network, and its evaluation."""

import dataclasses
import math
import zlib
from functools import partial
from typing import Any

import jax
import msgspec
import numpy as np
from jaxtyping import Array

from jaxvision import data, training
from jaxvision.backend import on_cpu
from jaxvision.config.style import ObjectiveConfig, StyleConfig
from jaxvision.data import Dataset
from jaxvision.data.batches import CachedSequence
from jaxvision.data.boxes import fingerprint
from jaxvision.data.io.images import image_size, read_image
from jaxvision.data.io.outputs import write_image
from jaxvision.errors import UserError
from jaxvision.models.style import Painter
from jaxvision.models.vgg import layers_up_to, load_vgg, vgg_file
from jaxvision.run import Run
from jaxvision.style.images import VGG_BYTES_PER_PIXEL, require_memory, resize, shape_at
from jaxvision.style.objective import Costs, Objective, make_objective
from jaxvision.style.predictor import OnePassStylizer, StyleSpec
from jaxvision.training.leakage import Leakage, predates_records
from jaxvision.training.state import spread
from jaxvision.training.step import Metrics

_AUGMENTATION = data.Augmentation(scale=0.2, shift=0.05, colour=0.3)
_MAX_VALIDATION_IMAGES = 32


class Squares(CachedSequence[np.ndarray]):
    """The centre crop of each image. A letterbox would teach the network to paint grey bars."""

    def __init__(self, dataset: Dataset, side: int) -> None:
        self._dataset, self._side = dataset, side
        super().__init__(len(dataset))

    def paint(self, index: int) -> np.ndarray:
        source, side = self._dataset[index].locate(), self._side
        size = image_size(source)
        height, width = (round(length * side / min(size)) for length in size)
        top, left = (height - side) // 2, (width - side) // 2
        return read_image(source, size=(height, width))[top : top + side, left : left + side].copy()


@dataclasses.dataclass(frozen=True, kw_only=True)
class StyleTraining:
    objective: ObjectiveConfig
    paintings: int
    image_size: int
    """The side of the square that each photograph is cut to."""
    batch_size: int
    learning_rate: float

    @property
    def painting_files(self) -> list[str]:
        """The run's own copies, so that it can be evaluated when the originals are gone."""
        return [f"painting-{number + 1}.png" for number in range(self.paintings)]


def derive(request: training.Request[StyleConfig]) -> tuple[StyleSpec, StyleTraining]:
    """Chooses the sizes. On a CPU all are small, because a short run gains most from many steps."""
    config, earlier = request.config, request.earlier(StyleSpec)
    size, width, depth, batch = (128, 16, 4, 2) if on_cpu() else (256, 32, 5, 8)
    width, depth = (8, 1) if config.backbone == "tiny" else (width, depth)
    width, depth = (earlier.width, earlier.depth) if earlier else (width, depth)
    return StyleSpec(width=width, depth=depth, keep_colours=config.keep_colours), StyleTraining(
        objective=msgspec.convert(dataclasses.asdict(config), ObjectiveConfig),
        paintings=len(config.style),
        image_size=config.image_size or size,
        batch_size=config.batch_size or batch * jax.device_count(),
        learning_rate=config.learning_rate or 1e-2,
    )


@jax.jit
def _costs(objective: Objective, model: Painter | None, photographs: Array) -> Costs:
    images = photographs if model is None else model(photographs)
    return objective(images, objective.content_of(photographs))


def mean_costs(objective: Objective, squares: Squares, model: Painter | None) -> dict[str, float]:
    """Gives the costs of the model's images, or without a model those of the plain photographs."""
    batch_size = (2 if on_cpu() else 8) * jax.local_device_count()
    costs = [
        np.asarray(jax.device_get(_costs(objective, model, spread(batch))))[:, : len(indices)]
        for indices, batch in data.batches_in_order(squares, batch_size)
    ]
    total, content, style = np.concatenate(costs, axis=1).mean(axis=1).tolist()
    return {"loss": total, "content": content, "style": style}


def evaluate(stylizer: OnePassStylizer, run: Run, source: Any, split: str | None) -> dict[str, Any]:
    """Gives the built-in objective on held-out photographs, stylized and plain."""
    if not run.training:
        raise UserError("only a run of `train style` has the paintings to be scored against")
    settings = run.read("training", StyleTraining)
    leakage = Leakage(run, partial(data.Splits, need_labels=False), source)
    split, dataset, overlap = leakage.for_evaluation(split)
    vgg = load_vgg(
        settings.objective.backbone, settings.objective.layers, weights=run.settings["weights"]
    )
    paintings = [data.read_image(run.folder / name) for name in settings.painting_files]
    objective = make_objective(settings.objective, vgg, paintings, settings.image_size)
    squares = Squares(dataset, settings.image_size)
    painted, plain = (mean_costs(objective, squares, m) for m in (stylizer.model, None))
    return {
        "split": split,
        "images": len(dataset),
        **overlap,
        "objective": painted["loss"],
        "content": painted["content"],
        "style": painted["style"],
        "photograph_objective": plain["loss"],
    }


def _loss(model: Painter, batch: Array, keys: Array, objective: Objective) -> tuple[Array, Metrics]:
    photographs, _ = data.augment_images(keys, batch, settings=_AUGMENTATION)
    costs = objective(model(photographs), objective.content_of(photographs))
    return costs.total.mean(), {"content": costs.content.mean(), "style": costs.style.mean()}


def _require_room_for_a_batch(settings: StyleTraining) -> None:
    name, shape = f"a batch of {settings.batch_size}", (settings.image_size, settings.image_size)
    # The network that is trained needs about half as much again as VGG.
    each = math.ceil(1.5 * VGG_BYTES_PER_PIXEL * settings.batch_size / jax.device_count())
    require_memory(name, shape, "--image-size or --batch-size", bytes_per_pixel=each)


def _read_paintings(config: StyleConfig, settings: StyleTraining, srgb: bool) -> list[np.ndarray]:
    """Reads the paintings at the size that training sees them."""
    paintings = []
    for path in config.style:
        painting = data.read_image(path, srgb=srgb)
        shape = shape_at(painting.shape, settings.image_size * config.style_scale)
        require_memory(path, shape, "--image-size or --style-scale")
        paintings.append(resize(painting, shape))
    return paintings


def _validation(objective: Objective, settings: StyleTraining, val: Dataset) -> training.Validation:
    squares = Squares(val, settings.image_size)
    squares.preload()
    measure = partial(mean_costs, objective, squares)
    cost = 0.6 * len(val) / settings.batch_size
    return training.Validation(measure, "loss", cost, lower_is_better=True, prefers_last=True)


def _objective(
    request: training.Request[StyleConfig], paintings: list[np.ndarray], side: int
) -> Objective:
    config = request.config
    with request.clock.paused():
        weights = config.weights or vgg_file(config.backbone)
    objective = make_objective(
        config, load_vgg(config.backbone, config.layers, weights=weights), paintings, side
    )
    return dataclasses.replace(objective, style_loss=request.loss or objective.style_loss)


def make_recipe(request: training.Request[StyleConfig]) -> training.Recipe:
    """Turns a `StyleConfig` into a recipe. Users call `jaxvision.recipe`."""
    config = request.config
    layers_up_to(config.backbone, config.layers)
    spec, settings = request.plan(StyleSpec, StyleTraining, lambda: derive(request))
    _require_room_for_a_batch(settings)
    srgb = not predates_records(request.run)  # Such a run began on the stored values.
    paintings, side = _read_paintings(config, settings, srgb), settings.image_size
    train, val = request.open_data(partial(data.Splits, need_labels=False)).for_training()
    val = val[:: math.ceil(len(val) / _MAX_VALIDATION_IMAGES)]
    styles = "".join(f"{zlib.crc32(painting.tobytes()):08x}" for painting in paintings)
    request.run.use_data(fingerprint(train, val) + styles)
    examples, objective = Squares(train, side), _objective(request, paintings, side)
    examples.preload()
    lines = [
        f"{len(train)} training images, {len(val)} held out",
        f"image size {side} x {side}, batch {settings.batch_size}",
        f"network of width {spec.width} and depth {spec.depth}, "
        f"learning rate {settings.learning_rate:.2g}",
    ]
    copies = zip(settings.painting_files, paintings, strict=True)
    return request.recipe(
        spec,
        settings,
        summary="\n  ".join(lines),
        loss_fn=_loss,
        constants=(objective,),
        batches=data.shuffled_batches(examples, settings.batch_size, seed=config.seed),
        steps_per_epoch=len(examples) / settings.batch_size,
        validation=_validation(objective, settings, val),
        files={name: partial(write_image, image=painting) for name, painting in copies},
    )
