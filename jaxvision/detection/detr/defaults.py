"""What fine-tuning DETR derives from the data, and the trial of a network on new classes."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data, models, ops, training
from jaxvision.backend import on_cpu, work_allowed
from jaxvision.config.backbones import BACKBONES
from jaxvision.config.detection import DetrConfig
from jaxvision.config.training import require
from jaxvision.data.letterbox import canvas_of, usual_shape
from jaxvision.detection.defaults import asked_long_side, measure_objects, most_views
from jaxvision.detection.detr.predictor import DetrSpec
from jaxvision.detection.mirroring import choose_flip
from jaxvision.detection.scoring import score_detections
from jaxvision.errors import UserError
from jaxvision.metrics import Found
from jaxvision.models.detection.detr import to_pixels
from jaxvision.models.layers import blank
from jaxvision.training.features import TIME_SHARE, copies_in_turn, feature_function, in_lanes

TRIAL_IMAGES, MOST_KEPT = 16, 200
_TRANSFORMER_COST, _LAYER_COST = 14000, 1.8e8
"""Multiply-adds of the trunk's transformer for one pixel, and of a decoder layer for one image."""
_AMPLE_SIDE = 96
"""In canvas pixels: objects gain little from being larger than this."""

type Source = tuple[DetrSpec, models.Detr]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetrTraining:
    start_from: tuple[str, ...]
    """For each class, the one whose weights it starts with."""
    trained_layers: int
    views: int
    pad_size: int
    batch_size: int
    learning_rate: float
    augmentation: data.Augmentation


def trunk_cost(canvas: Any) -> float:
    """Estimates an image's time in the trunk, in multiply-adds at training's slower pace."""
    return (sum(BACKBONES[DetrSpec.backbone].costs) + _TRANSFORMER_COST) * math.prod(canvas) / 2


def step_cost(layers: int) -> float:
    return 3 * layers * _LAYER_COST


def source_of(request: training.Request) -> Source:
    """Loads the network to fine-tune: that of `--init`, or else the published one."""
    if spec := request.earlier(DetrSpec):
        with blank(True):
            model = spec.build_model(backbone=request.backbone)
        return spec, training.restore(request.init, model)  # type: ignore[arg-type]
    weights = training.backbone_weights(request.config, DetrSpec.backbone, request.clock)
    return DetrSpec(), DetrSpec().build_model(backbone=request.backbone, weights=weights)


@partial(jax.jit, static_argnums=(0, 1))
def _finish(graph: Any, layers: int, weights: dict, features: Any, size: Array) -> tuple:
    logits, boxes = nnx.merge(graph, weights).head(
        layers, jax.tree.map(lambda x: x[None], features)
    )
    return to_pixels(boxes[0], size), jax.nn.softmax(logits[0])[:, :-1]


def detect_on_canvases(
    model: models.Detr, layers: int, canvases: data.Canvases, kept: dict
) -> Iterator[tuple]:
    """Yields each image's boxes and their classes' probabilities.

    It runs in the two parts that training does, so that the slow trunk compiles only once. It
    takes the images' features from `kept`, and adds to it.
    """
    features_of, (graph, state) = feature_function(model.trunk(layers)), nnx.split(model)
    weights_for, size = copies_in_turn(nnx.to_pure_dict(state)), np.array(canvases.canvas)

    def detect(index: int) -> tuple:
        features = kept.get(index) or features_of(canvases[index].images, index)
        if index < MOST_KEPT:
            kept[index] = features
        return jax.device_get(_finish(graph, layers, weights_for(index), features, size))

    return in_lanes(detect, len(canvases))


class Trial(NamedTuple):
    """How a network does on new classes with no training, each through its nearest own class."""

    nearest: tuple[str, ...]
    ap: float
    images: int


def _sample(train: data.Dataset) -> data.Dataset:
    """Picks a few images from all over the data, first those that bring a new class."""
    order = [train[i] for i in np.random.default_rng(0).permutation(len(train)).tolist()]
    order = [example for example in order if len(example.labels)]
    first = {label: example for example in order[::-1] for label in example.labels.tolist()}
    return train.subset([*dict.fromkeys([*first.values(), *order])][:TRIAL_IMAGES])


def _by_name(classes: list[str], known: tuple[str, ...]) -> list[str | None]:
    def plain(name: str) -> str:
        return name.casefold().replace("_", " ")

    spellings = {plain(name): name for name in known}
    return [name if name in known else spellings.get(plain(name)) for name in classes]


def _nearest(canvases: data.Canvases, outputs: list, known: tuple[str, ...]) -> list[str]:
    """Gives each class its namesake, or else the known class that scores best on its objects."""
    classes = canvases.dataset.classes
    votes = np.zeros((len(classes), len(known)))
    for (_, truth, labels, _), (boxes, probabilities) in zip(canvases, outputs, strict=False):
        overlaps = np.asarray(ops.box_iou(truth, boxes))[labels >= 0, :, None]
        np.add.at(votes, labels[labels >= 0], (overlaps**2 * probabilities).max(axis=1))
    votes += 1e-6 * votes.sum(axis=0)  # This decides for a class that the images lack.
    named = _by_name(classes, known)
    return [name or known[best] for name, best in zip(named, votes.argmax(axis=1), strict=True)]


def try_untrained(source: Source, train: data.Dataset, canvas: Any, layers: int) -> Trial:
    (spec, model), canvases = source, data.Canvases(sample := _sample(train), canvas)
    outputs = list(detect_on_canvases(model, layers, canvases, {}))
    nearest = _nearest(canvases, outputs, spec.classes)
    scores = np.stack([p for _, p in outputs])[..., [*map(spec.classes.index, nearest)]]
    boxes = np.stack([canvases.letterbox(i).to_original(x) for i, (x, _) in enumerate(outputs)])
    image, query, label = np.nonzero(scores > 0.001)
    found = Found(image, boxes[image, query], label, scores[image, query, label])
    ap = score_detections(sample, found).figures["ap"]
    return Trial(tuple(nearest), ap or 0.0, len(sample))


def choose_canvas(request: training.Request, train: data.Dataset) -> tuple[int, int]:
    """Chooses the largest canvas that the objects gain from, if three views fit in the time."""
    shape, seconds = usual_shape(train.image_sizes()), request.config.time_allowed
    objects = measure_objects(train, shape, request.source_name)
    views = np.clip(3 * len(train), 150, 450)
    affordable = math.sqrt(TIME_SHARE * work_allowed(seconds) / views / trunk_cost(shape))
    published = min(np.divide(DetrSpec.image_size, sorted(shape)))
    ample = max(_AMPLE_SIDE / objects.side(0.1), 512 if on_cpu() else 800)
    side = min(affordable, ample, 640 if on_cpu() and not seconds else published)
    return canvas_of(asked_long_side(request, train) or max(side, 256), shape)


def trained_layers(spec: DetrSpec) -> int:
    return min(2, spec.sizes.layers) if on_cpu() else spec.sizes.layers


def most_objects(*datasets: data.Dataset) -> data.Example:
    return max((x for dataset in datasets for x in dataset), key=lambda x: len(x.labels))


def _given_start(config: DetrConfig, classes: list[str], known: tuple[str, ...]) -> list:
    if not (given := config.start_from):
        return _by_name(classes, known)
    require(len(given) == len(classes), "start_from", f"a name for each of {classes}", given)
    for name in given:
        require(name in known, "start_from", f"among {', '.join(known)}", name)
    return list(given)


def derive(
    request: training.Request[DetrConfig],
    train: data.Dataset,
    val: data.Dataset,
    source: Callable[[], Source],
) -> tuple[DetrSpec, DetrTraining]:
    config, earlier = request.config, request.earlier(DetrSpec) or DetrSpec()
    if len((fullest := most_objects(train, val)).labels) > earlier.sizes.queries:
        raise UserError(
            f"{fullest.origin}: it has {len(fullest.labels)} objects, and DETR finds at most "
            f"{earlier.sizes.queries} in an image; use `train yolo`"
        )
    canvas, layers = choose_canvas(request, train), config.trained_layers or trained_layers(earlier)
    require(
        layers <= earlier.sizes.layers, "trained_layers", f"{earlier.sizes.layers} or less", layers
    )
    start = _given_start(config, train.classes, earlier.classes)
    settings = DetrTraining(
        start_from=tuple(start)
        if all(start)
        else try_untrained(source(), train, canvas, layers)[0],
        trained_layers=layers,
        views=most_views(config),
        pad_size=len(fullest.labels),
        batch_size=config.batch_size or jax.device_count() * (4 if on_cpu() else 8),
        learning_rate=config.learning_rate or 3e-4,
        augmentation=data.Augmentation(flip=choose_flip(config, train)),
    )
    changes: dict = {"classes": tuple(train.classes), "image_size": canvas, "keeps_shape": False}
    return dataclasses.replace(earlier, **changes), settings
