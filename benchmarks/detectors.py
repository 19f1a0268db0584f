"""YOLO beside Ultralytics' YOLO11n, and Faster R-CNN beside torchvision's.

Only the imported network is the same on both sides, so only its answers are compared, and
`benchmarks.scores` compares the AP of the others. The peers' heads have random weights. YOLO11n
then finds nothing, and has nothing to suppress.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import jaxvision
from benchmarks.generated import LARGE, QUICK, RESNET, SCRATCH, USUAL, trained
from benchmarks.runs import predictor_rows, training_row
from benchmarks.timing import JAXVISION, Row, time_calls, time_once, time_torch
from jaxvision import models, ops
from jaxvision.detection.predictor import Detector
from jaxvision.detection.rcnn.predictor import RcnnSpec
from jaxvision.detection.yolo import YoloSpec
from jaxvision.run import Run

_INPUTS = ((1, USUAL), (32, USUAL), (1, LARGE))
_NARROW = "torchvision at our widths and counts"


def sizes_of(folder: Any, kind: type) -> tuple[Any, Any]:
    """Gives a run's spec, and that with its training settings, which the peers copy."""
    run = Run.open(folder)
    spec = run.read("network", kind)
    return spec, SimpleNamespace(**vars(spec), **run.training)


def class_rows(
    name: str, plan: Any, counts: tuple, make_peer: Callable | None = None, peer_name: str = ""
) -> Iterator[Row]:
    """Untrained on both sides."""
    for count in counts:
        plan = dataclasses.replace(plan, classes=tuple(map(str, range(count))))
        models.freeze(model := plan.build_model())
        ours = Detector(model, plan.classes, plan.image_size, max_detections=plan.max_detections)
        peer = make_peer(plan) if make_peer else None
        yield from predictor_rows(f"{name} {count:,}-class", ours, _INPUTS[:1], peer, peer_name)


def yolo_rows(name: str, *options: object) -> Iterator[Row]:
    from benchmarks import torch_networks as peers

    run = trained("yolo", *options)
    (spec, plan), ours = sizes_of(run.folder, YoloSpec), jaxvision.load(run.folder)
    yield training_row(f"{name} training", run, peers.time_yolo11n_training(plan), "YOLO11n")
    yield from predictor_rows(name, ours, _INPUTS, peers.yolo11n_predictor(plan), "YOLO11n")
    yield from class_rows(name, spec, (1, 1000), peers.yolo11n_predictor, "YOLO11n")


def faster_rcnn_rows(name: str) -> Iterator[Row]:
    from benchmarks import torch_networks as peers

    def narrow_predictor(sizes: Any) -> Callable:
        network = peers.narrow_faster_rcnn(SimpleNamespace(**vars(plan) | vars(sizes)))
        return peers.faster_rcnn_predictor(network)

    run = trained("faster-rcnn")
    (spec, plan), ours = sizes_of(run.folder, RcnnSpec), jaxvision.load(run.folder)
    peer = peers.time_faster_rcnn_training(peers.narrow_faster_rcnn(plan), plan, plan.batch_size)
    yield training_row(f"{name} training", run, peer, _NARROW)
    yield from predictor_rows(name, ours, _INPUTS, narrow_predictor(plan), _NARROW)
    yield from class_rows(name, spec, (1, 1000), narrow_predictor, _NARROW)
    wide, wide_name = peers.default_faster_rcnn(plan), "torchvision's defaults, much wider"
    yield from predictor_rows(name, ours, _INPUTS[:1], peers.faster_rcnn_predictor(wide), wide_name)
    peer = peers.time_faster_rcnn_training(wide, plan, peers.faster_rcnn.BATCH)
    yield training_row(f"{name} training", run, peer, wide_name)


def imported_rows() -> Iterator[Row]:
    from safetensors.torch import save_file

    from benchmarks import torch_networks as peers

    network, file = peers.resnet50_faster_rcnn(2), SCRATCH / "resnet50.safetensors"
    save_file(network.state_dict(), file)
    command = [*JAXVISION, "import", file, "--out", SCRATCH / "imported", "--classes", "a", "b"]
    yield Row("`import` of Faster R-CNN on ResNet-50, whole process", time_once(command))
    # A flat area would tie scores, whose order rounding then decides.
    noise = np.random.default_rng(0).integers(256, size=(*USUAL, 3), dtype=np.uint8)
    detector = jaxvision.load(SCRATCH / "imported")
    ours = time_calls(partial(detector, noise, score_threshold=0.05), calls=1)
    peer = time_torch(partial(peers.faster_rcnn_predictor(network), [noise]), calls=1)
    overlaps = ops.box_iou(peer.result[0]["boxes"].cpu().numpy(), ours.result.boxes)
    assert (overlaps.max(axis=1) > 0.99).mean() > 0.9, "the imported network's boxes differ"
    yield Row("that network's predictor, 1 x 640 x 480, at 800 pixels", ours, peer, "torchvision")


def rows(quick: bool) -> Iterator[Row]:
    if quick:
        plan, _ = sizes_of(trained("yolo", *QUICK).folder, YoloSpec)
        yield from class_rows("`yolo`", plan, (len(plan.classes),))
        return
    yield from yolo_rows("`yolo` on `tiny`,", "--backbone", "tiny")
    yield from yolo_rows("`yolo` on frozen `mobilenetv3`,")
    yield from yolo_rows("`yolo` on frozen `resnet18`,", *RESNET)
    yield from faster_rcnn_rows("`faster-rcnn` on frozen `resnet18`,")
    yield from imported_rows()
