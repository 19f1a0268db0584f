"""The rows of a trained run: its training, from its log, and its predictor."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.generated import Trained, photograph
from benchmarks.timing import Row, Timing, time_calls, time_torch
from jaxvision.run import Run
from jaxvision.training.logs import read_log

Input = tuple[int, tuple[int, int]]
"""How many photographs, and their size."""
_TIMINGS = ("images_per_second", "input_wait")


def training_step(run: Path) -> tuple[float, float]:
    """Images a second, and the share of the time spent waiting for input, once compiled."""
    _, *rows = (row for row in read_log(run) if row["split"] == "train")
    assert rows, f"{run} ended before a step was logged without its compilation"
    speeds, waits = ([row[name] for row in rows] for name in _TIMINGS)
    return float(np.median(speeds)), float(np.mean(waits))


def training_row(work: str, run: Trained, peer: Timing | None = None, peer_name: str = "") -> Row:
    """Seconds an image. Compiling is what the first logged steps took more."""
    settings, first = Run.open(run.folder).settings, read_log(run.folder)[0]
    speed, waiting = training_step(run.folder)
    images = first["step"] * settings["batch_size"]
    compiling = images / first["images_per_second"] - images / speed
    ours = Timing(compiling + 1 / speed, 1 / speed, None, run.process.peak_bytes)
    size = settings["image_size"]
    return Row(f"{work}: an image at {size} pixels, {waiting:.1%} waiting", ours, peer, peer_name)


def predictor_rows(
    name: str,
    ours: Callable,
    inputs: Iterable[Input],
    peer: Callable | None = None,
    peer_name: str = "",
) -> Iterator[Row]:
    """From decoded photographs to results on the host."""
    for count, size in inputs:
        images = [photograph(index, size) for index in range(count)]
        mine = time_calls(partial(ours, images), seconds=0.7, calls=1)
        theirs = time_torch(partial(peer, images), seconds=0.7, calls=1) if peer else None
        yield Row(f"{name} predictor, {count} x {size[1]:,} x {size[0]:,}", mine, theirs, peer_name)
