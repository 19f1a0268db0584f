"""Generated images, data sets and briefly trained runs, each made once in a process."""

import os
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.timing import JAXVISION, Skipped, Timing, time_process
from jaxvision import data, training
from jaxvision.data.io.outputs import write_image
from jaxvision.data.writers import write_labels
from jaxvision.detection.detr import DetrSpec
from jaxvision.models.detection.detr import Sizes
from jaxvision.run import Run

_SCRATCH = tempfile.TemporaryDirectory()
SCRATCH = Path(_SCRATCH.name)
USUAL = (480, 640)
QUICK = ("--backbone", "tiny", "--image-size", 32, "--epochs", 2)
_SCENES = data.load("synthetic")[:64]
_SIZE_BATCH_EPOCHS = {"yolo": (320, 8, 4), "detr": (320, 4, 2), "faces": (64, 128, 5)}
"""Each makes about 30 steps."""


class Trained(NamedTuple):
    folder: Path
    process: Timing


def real_data(name: str) -> Path:
    """Gives a path below the folder of real data that the tests use too."""
    if not (path := Path(os.getenv("JAXVISION_DATA", "."), name)).exists():
        raise Skipped(f"it needs {name} in the folder that JAXVISION_DATA names")
    return path


def photograph(index: int, size: tuple[int, int] = USUAL) -> np.ndarray:
    return data.read_image(_SCENES[index % len(_SCENES)].image, size=size)


@cache
def jpeg(index: int, size: tuple[int, int] = USUAL) -> Path:
    path = SCRATCH / f"{index}-{size[0]}-{size[1]}.jpg"
    Image.fromarray(photograph(index, size)).save(path, quality=90)
    return path


@cache
def photographs(count: int) -> Path:
    """Writes a folder of JPEG files, each of another size."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    for index, size in enumerate(np.random.default_rng(0).integers(300, 900, (count, 2)).tolist()):
        Image.fromarray(photograph(index, tuple(size))).save(folder / f"{index}.jpg")
    return folder


def _example(id: int) -> data.Example:
    scene, path = _SCENES[id % len(_SCENES)], jpeg(id % len(_SCENES))
    boxes = scene.boxes * USUAL[0] / scene.size[0]
    fields = {"id": id, "origin": "", "locate": lambda: path, "size": USUAL}
    return data.Example.of(boxes=boxes, labels=scene.labels, **fields)


@cache
def scenes(count: int = len(_SCENES)) -> Path:
    """Writes labelled JPEG files, which repeat after 64."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    write_labels(_SCENES.subset(map(_example, range(count))), folder, "coco")
    return folder


def training_command(task: str, folder: Path, *options: object) -> list:
    """Keeps the task's defaults but for its sizes, so that nothing depends on the clock."""
    size, batch, epochs = _SIZE_BATCH_EPOCHS[task]
    source = "synthetic" if task == "faces" else scenes()
    sizes = ("--image-size", size, "--batch-size", batch, "--epochs", epochs)
    arguments = ("--data", source, "--out", folder, *sizes, *options)
    return [*JAXVISION, "train", task, *map(str, arguments)]


@cache
def trained(task: str, *options: object) -> Trained:
    """Trains a short run. Speed hardly depends on how good its weights are."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    command, cache = (
        training_command(task, folder, *options),
        os.getenv("JAX_COMPILATION_CACHE_DIR"),
    )
    return Trained(folder, time_process(command, cache=cache))


def small_detr(folder: Path) -> Path:
    """Writes a run of a DETR with few and random weights, to fine-tune without a download."""
    sizes = Sizes(width=16, hidden=16, heads=2, layers=1, queries=16)
    spec = DetrSpec(
        classes=tuple(_SCENES.classes),
        image_size=(64, 96),
        backbone="resnet18",
        stages=1,
        sizes=sizes,
    )
    run = Run.new(folder, "detr")
    run.use_network(spec)
    training.save_imported(run, spec.build_model(), {"score_threshold": 0.0})
    return folder


def tiny_run(task: str, folder: Path) -> list[str]:
    """Gives the arguments of a short run, on generated data that is written to `folder`."""
    scenes = data.load("synthetic")[:24]
    write_labels(scenes, folder / "scenes", "coco")
    write_image(folder / "painting.png", scenes[0].image)
    cartoons = ["--data", "synthetic", "--image-size", 32, "--batch-size", 20, "--epochs", 1]
    options = {
        "faces": cartoons,
        "landmarks": cartoons,
        "style": ["--style", folder / "painting.png", "--image-size", 24],
    }
    usual = ["--data", folder / "scenes", "--image-size", 64, "--epochs", 8]
    if task == "detr":
        usual += ["--init", small_detr(folder / "detr"), "--learning-rate", 0.01]
    else:
        usual += ["--backbone", "tiny"]
    return ["train", task, *map(str, [*usual, "--batch-size", 4, *options.get(task, [])])]
