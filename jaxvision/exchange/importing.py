"""`jaxvision import`: another library's weights as a finished run.

An importer is a module with `recognises(tensors)` and `convert(tensors, classes)`, which gives
the task's plan, its model, and the figures that validation would have stored.
"""

import importlib
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxvision import training
from jaxvision.config.run import Run
from jaxvision.errors import UserError
from jaxvision.exchange.tensors import read_state_dict


class Importer(NamedTuple):
    model: str
    task: str
    module: str


IMPORTERS = (
    Importer("facenet-pytorch's InceptionResnetV1", "faces", "jaxvision.faces.importing"),
    Importer(
        "torchvision's fasterrcnn_resnet50_fpn", "faster-rcnn", "jaxvision.detection.rcnn.importing"
    ),
)


def _importer_of(tensors: dict[str, np.ndarray], path: Path) -> Importer:
    for importer in IMPORTERS:
        if importlib.import_module(importer.module).recognises(tensors):
            return importer
    known = " or ".join(importer.model for importer in IMPORTERS)
    found = f"its first tensor is {next(iter(tensors))}" if tensors else "it holds no tensors"
    raise UserError(f"{path}: not the weights of {known}; {found}")


def import_weights(
    weights: str | os.PathLike, out: str | os.PathLike, *, classes: list[str] | None = None
) -> Importer:
    """Makes the run folder `out` from a safetensors or PyTorch file, and says what that held.

    `classes` names a detector's classes, without the background, if they are not COCO's.
    """
    tensors = read_state_dict(path := Path(weights))
    importer = _importer_of(tensors, path)
    run = Run.new(Path(out), importer.task)
    try:
        plan, model, figures = importlib.import_module(importer.module).convert(tensors, classes)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    run.set_plan(plan)
    training.save_imported(run, model, figures)
    return importer
