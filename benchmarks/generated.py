"""Generated pictures, data sets and briefly trained runs, each made once in a process."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.timing import JAXVISION, Process, time_process
from jaxvision import data

_SCRATCH = tempfile.TemporaryDirectory()
SCRATCH = Path(_SCRATCH.name)


class Trained(NamedTuple):
    folder: Path
    process: Process


def photograph(index: int, height: int = 480, width: int = 640) -> np.ndarray:
    scenes = data.load("synthetic", "test")
    scene = Image.fromarray(scenes[index % len(scenes)].image)
    return np.array(scene.resize((width, height)))


@cache
def photographs(count: int) -> Path:
    """A folder of JPEG files, each of another size."""
    folder = SCRATCH / f"photographs-{count}"
    folder.mkdir()
    for index, size in enumerate(np.random.default_rng(0).integers(300, 900, (count, 2)).tolist()):
        Image.fromarray(photograph(index, *size)).save(folder / f"{index}.jpg")
    return folder


@cache
def trained(task: str, *options: object) -> Trained:
    """A short run on `synthetic`. Speed hardly depends on how good its weights are."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    command = [*JAXVISION, "train", task, "--data", "synthetic", "--out", folder, *options]
    return Trained(folder, time_process(command))
