"""Training and predictors of the tasks that `detectors` leaves.

The window and region classifiers have their baselines in `sliding_windows` and `rcnn`.
"""

from collections.abc import Iterator

import numpy as np

import jaxvision
from benchmarks.generated import LARGE, QUICK, USUAL, trained
from benchmarks.runs import predictor_rows, training_row
from benchmarks.timing import Row
from jaxvision.run import Run

_INPUTS = ((1, USUAL), (9, USUAL), (1, LARGE))
_RESNET_OUTPUTS = {"localizer": 8, "landmarks": 11, "faces": 128}


def rows_without_peer(task: str, *options: object, inputs: tuple = _INPUTS) -> Iterator[Row]:
    run = trained(task, *options)
    yield training_row(f"`{task}` training", run)
    yield from predictor_rows(f"`{task}`", jaxvision.load(run.folder), inputs)


def rows_beside_resnet(task: str) -> Iterator[Row]:
    """Each side with its own usual network, so the answers differ."""
    from benchmarks import torch_networks as peers

    run, outputs, triplets = trained(task), _RESNET_OUTPUTS[task], task == "faces"
    opened = Run.open(run.folder)
    size, batch = np.broadcast_to(opened.network["image_size"], 2), opened.settings["batch_size"]
    frozen = "frozen " if opened.training.get("frozen_stages") else ""
    name = f"`{task}` on {frozen}`{opened.network['backbone']}`"
    peer = peers.time_resnet18_training(size.tolist(), outputs, batch, triplets=triplets)
    library = "pytorch-metric-learning" if triplets else "PyTorch"
    yield training_row(f"{name}, training", run, peer, f"{library}, all of ResNet-18")
    ours, theirs = jaxvision.load(run.folder), peers.resnet18_predictor(size.tolist(), outputs)
    yield from predictor_rows(f"{name},", ours, _INPUTS, theirs, "PyTorch, ResNet-18")


def style_rows() -> Iterator[Row]:
    """The same network and weights on both sides. It paints at full size, so large is smaller."""
    from benchmarks import torch_networks as peers

    run = trained("style")
    ours, plan = jaxvision.load(run.folder), Run.open(run.folder).training
    peer = peers.time_painter_training(ours.weights, plan["image_size"], plan["batch_size"])
    yield training_row("`style` training", run, peer, "PyTorch")
    inputs, theirs = [(1, (192, 256)), (1, (960, 1280))], peers.painter_predictor(ours.weights)
    for row in predictor_rows("`style`", ours, inputs, theirs, "PyTorch"):
        assert np.abs(np.int16(row.ours.result) - row.peer.result).mean() < 1, f"{row.work} differs"
        yield row


def rows(quick: bool) -> Iterator[Row]:
    if quick:
        yield from rows_without_peer("yolo", *QUICK, inputs=_INPUTS[:1])
        return
    for task in ("sliding-window", "rcnn", "fast-rcnn"):
        yield from rows_without_peer(task)
    for task in _RESNET_OUTPUTS:
        yield from rows_beside_resnet(task)
    yield from style_rows()
