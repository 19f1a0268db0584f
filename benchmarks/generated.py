"""Generated pictures, data sets and briefly trained runs, each made once in a process."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.timing import JAXVISION, Process, time_process
from jaxvision import data
from jaxvision.data.writers import write_labels
from jaxvision.training.logs import read_log

_TIMINGS = ("images_per_second", "input_wait")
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
def scenes() -> Path:
    """A small data set of labelled files."""
    write_labels(data.load("synthetic")[:64], SCRATCH / "scenes", "coco")
    return SCRATCH / "scenes"


@cache
def trained(task: str, *options: object) -> Trained:
    """A short run with the task's defaults. Speed hardly depends on how good its weights are."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    source = "synthetic" if task in ("faces", "landmarks") else scenes()
    painting = ("--style", photographs(1) / "0.jpg") if task == "style" else ()
    arguments = ("--data", source, "--out", folder, *painting, *options)
    return Trained(folder, time_process([*JAXVISION, "train", task, *arguments]))


def training_step(run: Path) -> tuple[float, float]:
    """Images a second, and the share of the time spent waiting for input, once compiled."""
    _, *rows = (row for row in read_log(run) if row["split"] == "train")
    assert rows, f"{run} ended before a step was logged without its compilation"
    speeds, waits = ([row[name] for row in rows] for name in _TIMINGS)
    return float(np.median(speeds)), float(np.mean(waits))
