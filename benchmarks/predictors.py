"""Each task's predictor, from decoded images to results on the host.

Only DETR and the style network have the same weights on both sides, so only their answers are
compared. The other peers' heads have random weights, and so have few boxes to suppress.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import jaxvision
from benchmarks.generated import SCRATCH, USUAL, jpeg, photograph, scenes, trained
from benchmarks.timing import Row, time_calls, time_torch
from jaxvision import models, ops
from jaxvision.run import Run
from jaxvision.tasks import TASKS

_TILE = 640


def sizes_of(folder: Path) -> Any:
    """Gives a run's network and training settings, which the peers copy."""
    run = Run.open(folder)
    return SimpleNamespace(**run.network | run.training)


def describe_yolo(plan: Any) -> str:
    return f"`yolo` on `{plan.backbone}` at {max(plan.image_size)} pixels"


def predictor_row(
    work: str,
    ours: Callable,
    count: int = 1,
    peer: Callable | None = None,
    peer_name: str = "",
    size: tuple[int, int] = USUAL,
) -> Row:
    images = [photograph(index, size) for index in range(count)]
    mine = time_calls(partial(ours, images), seconds=1, calls=1)
    theirs = time_torch(partial(peer, images), seconds=1, calls=1) if peer else None
    return Row(f"{work}, {count} of {size[1]:,} x {size[0]:,}", mine, theirs, peer_name)


def _untrained(task: str, **options: Any) -> Any:
    """Gives a task's predictor with its first weights, which take as long as any others."""
    options = {"data": str(scenes()), "out": Path(tempfile.mkdtemp(dir=SCRATCH))} | options
    recipe = jaxvision.recipe(TASKS[task].config(**options))
    models.freeze(recipe.model)
    predictor = recipe.spec.predictor(recipe.model, {})
    predictor.plan = SimpleNamespace(**vars(recipe.spec) | vars(recipe.training))
    return predictor


def yolo() -> Iterator[Row]:
    from benchmarks.torch_networks import yolo11n_predictor

    plan = sizes_of(run := trained("yolo").folder)
    ours, peer = jaxvision.load(run), yolo11n_predictor(plan)
    for count in (1, 32):
        yield predictor_row(describe_yolo(plan), ours, count, peer, "YOLO11n")


def tiles() -> Iterator[Row]:
    ours = jaxvision.load(trained("yolo").folder, tile=_TILE)
    yield predictor_row(f"`yolo` in tiles of {_TILE}", ours, size=(3000, 4000))


def _check_best_boxes(ours: Any, theirs: dict) -> None:
    boxes, scores = (theirs[name].cpu().numpy() for name in ("boxes", "scores"))
    best = np.argsort(-scores)[:3]
    overlaps = np.asarray(ops.box_iou(boxes[best], ours.boxes))
    alike = (overlaps > 0.9) & (np.abs(scores[best, None] - ours.scores) < 0.05)
    assert alike.any(axis=1).all(), "the best boxes differ from those of `transformers`"


def detr(counts: tuple[int, ...] = (1, 4), with_peer: bool = True) -> Iterator[Row]:
    ours, peer = partial(jaxvision.load("detr-resnet50"), score_threshold=0), None
    if with_peer:
        from benchmarks.torch_networks import detr_predictor

        peer = detr_predictor()
    for count in counts:
        row = predictor_row("`detr-resnet50` at 800 pixels", ours, count, peer, "transformers")
        if row.peer:
            _check_best_boxes(row.ours.result[0], row.peer.result[0])
        yield row


def faster_rcnn() -> Iterator[Row]:
    from benchmarks import torch_networks as peers

    ours = _untrained("faster-rcnn", image_size=320, epochs=1)
    peer = peers.faster_rcnn_predictor(peers.narrow_faster_rcnn(ours.plan))
    work = f"`faster-rcnn` on `{ours.plan.backbone}` at 320 pixels"
    yield predictor_row(work, ours, 1, peer, "torchvision, at our widths and counts")


def fast_rcnn() -> Iterator[Row]:
    fast, slow = (_untrained(task, image_size=192, epochs=1) for task in ("fast-rcnn", "rcnn"))
    work = "`fast-rcnn` at 192 pixels, with its search for proposals"
    yield predictor_row(work, fast, 1, slow, "our `rcnn`")


def sliding_window() -> Iterator[Row]:
    ours = _untrained("sliding-window", image_size=192)
    yield predictor_row("`sliding-window` at 192 pixels", ours)


def beside_resnet(task: str, **options: Any) -> Iterator[Row]:
    """Times a task's usual network beside a ResNet-18 on an input of the same size."""
    from benchmarks.torch_networks import resnet18_predictor

    ours = _untrained(task, **options)
    size = np.broadcast_to(ours.plan.image_size, 2).tolist()
    work = f"`{task}` on `{ours.plan.backbone}` at {max(size)} pixels"
    yield predictor_row(work, ours, 1, resnet18_predictor(size, 10), "PyTorch, ResNet-18")


def style() -> Iterator[Row]:
    from benchmarks.torch_networks import painter_predictor

    ours = _untrained("style", style=(jpeg(0),), image_size=32, backbone="tiny")
    row = predictor_row("`style` in one pass", ours, 1, painter_predictor(ours.weights), "PyTorch")
    assert np.abs(np.int16(row.ours.result) - row.peer.result).mean() < 1, "the images differ"
    yield row
