"""Another library's weights as a finished run: `jaxvision import`, and the pretrained models.

An importer is a module with `recognises(tensors)` and `convert(tensors, classes)`, which gives
the network's spec, the network, and the metrics that validation would have stored.
"""

import importlib
import os
import pickle
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxvision import training
from jaxvision.config.pretrained import PRETRAINED
from jaxvision.data.io.outputs import make_folder
from jaxvision.errors import UserError, concerning
from jaxvision.models.weights import Safetensors, fetch_weights
from jaxvision.run import Run

_TORCH_SUFFIXES = (".bin", ".ckpt", ".pt", ".pth")

_PREFIXES = re.compile(r"^(module\.|_orig_mod\.|model\.)+")
"""What DataParallel, `torch.compile` and Lightning put before the names."""

_WRAPPERS = ("model", "state_dict", "model_state_dict")
"""Where training scripts keep the weights in a checkpoint that also holds the optimiser."""


def _load_torch(torch: Any, path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(
            f"{path}: this is damaged or holds more than weights, and loading more could run "
            "code; save `model.state_dict()` alone"
        ) from None
    except Exception as error:  # What a damaged file raises depends on where the damage is.
        cause = getattr(error, "strerror", None) or "this is damaged, or not a PyTorch file"
        raise UserError(f"{path}: {cause}") from error


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError:
        raise UserError(
            f"{path}: a {path.suffix} file needs PyTorch: `pip install torch`, which is the "
            "`torch` extra, or give a .safetensors file"
        ) from None
    stored = _load_torch(torch, path)
    if not isinstance(stored, dict):
        raise UserError(f"{path}: holds a {type(stored).__name__}, not a state dict")
    stored = next((stored[key] for key in _WRAPPERS if isinstance(stored.get(key), dict)), stored)
    return {str(k): v.detach().float().numpy() for k, v in stored.items() if torch.is_tensor(v)}


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """Reads all tensors as float32, under the bare model's names."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    if path.suffix.lower() in _TORCH_SUFFIXES:
        stored = _read_torch(path)
    else:
        with concerning(path):
            stored = dict(Safetensors(path))
    tensors = {}
    for name, tensor in stored.items():
        tensor = tensor.astype(np.float32, copy=False)
        if not np.isfinite(tensor).all():
            raise UserError(f"{path}: {name} holds values that are not finite")
        tensors[_PREFIXES.sub("", name)] = tensor
    return tensors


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
    with concerning(path):
        spec, model, metrics = importlib.import_module(importer.module).convert(tensors, classes)
    run.use_network(spec)
    training.save_imported(run, model, metrics)
    return importer


def _write_pretrained(name: str, folder: Path) -> None:
    row = PRETRAINED[name]
    run, path = Run.new(folder, row.task), fetch_weights(row.weights)
    with concerning(path):
        spec, model, metrics = importlib.import_module(row.module).convert_published(path)
    run.use_network(spec)
    run.command = ""  # The command that happened to come first is not the model's origin.
    training.save_imported(run, model, metrics)
    for subfolder, other in row.includes:
        shutil.copytree(Run.named(other), folder / subfolder)


def import_pretrained(name: str, folder: Path) -> None:
    """Converts a pretrained model into a run, which gets the name `folder` only once whole."""
    if jax.process_count() > 1:  # Orbax would wait for all of them to save the same checkpoint.
        raise UserError(f"first run `jaxvision models --download {name}` on each machine")
    make_folder(folder.parent)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as drafts:
        _write_pretrained(name, draft := Path(drafts, name))
        try:
            draft.rename(folder)
        except OSError:
            if not Run.holding(folder):  # Or else another process has just done the same.
                raise
