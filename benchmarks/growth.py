"""Whole processes at a usual size and at ten times it, and training on crowded images.

The image cache holds 4,369 of the training images, and the rest stream from their JPEG files.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jaxvision
from benchmarks import generated
from benchmarks.gallery import add_strangers
from benchmarks.generated import QUICK, RESNET, SCRATCH, Trained, jpeg, photographs, scenes, trained
from benchmarks.runs import training_row
from benchmarks.timing import JAXVISION, Process, Row, Timing, peak_of, time_command, time_once
from jaxvision import faces
from jaxvision.training.logs import read_log


def first_steps(steps: int, task: str, *options: object) -> Trained:
    """Stops the run after these, as a whole epoch would take too long."""
    folder, began, peak = Path(tempfile.mkdtemp(dir=SCRATCH)), time.perf_counter(), 0
    with subprocess.Popen(generated.training_command(task, folder, *options)) as process:
        while not any(row["step"] >= steps for row in read_log(folder)):
            assert process.poll() is None, f"`train {task}` ended before step {steps}"
            time.sleep(0.1)
            peak = max(peak, peak_of(process.pid))
        process.kill()
    return Trained(folder, Process(time.perf_counter() - began, peak, ""))


def data_set_rows(count: int, steps: int, *options: object) -> Iterator[Row]:
    run = first_steps(steps, "yolo", "--backbone", "tiny", "--data", scenes(count), *options)
    yield training_row(f"`tiny` YOLO training on {count:,} images", run)
    whole = Timing(0, run.process.seconds, None, run.process.peak_bytes)
    yield Row(f"`train` on {count:,} images, from its start to step {steps}", whole)


def crowd_row(task: str, objects: int) -> Row:
    run = first_steps(20, task, "--data", scenes(objects=objects), "--batch-size", 4, *RESNET)
    return training_row(f"`{task}` training with {objects} objects in each image", run)


def _gallery(run: Path, count: int) -> Path:
    with faces.Recognizer(jaxvision.load(run), SCRATCH / f"gallery-{count}.db") as gallery:
        add_strangers(gallery, count)
    return gallery.path


def _tenfold(work: str, usual: int, arguments: Callable[[int], list]) -> Iterator[Row]:
    """The larger job finds the code that the smaller has compiled."""
    for count, measure in ((usual, time_command), (10 * usual, time_once)):
        yield Row(work.format(count), measure([*JAXVISION, *arguments(count)]))


def command_rows(yolo: Path, embedder: Path, usual: int) -> Iterator[Row]:
    predict, evaluate = ["predict", yolo], ["evaluate", yolo, "--data"]
    yield from _tenfold(
        "`predict`, {:,} of mixed sizes", usual, lambda n: [*predict, photographs(n)]
    )
    yield from _tenfold("`evaluate`, {:,} images", usual, lambda n: [*evaluate, scenes(n)])
    yield from _tenfold(
        "`faces identify` among {:,}",
        100 * usual,
        lambda n: ["faces", "identify", embedder, _gallery(embedder, n), jpeg(0)],
    )


def rows(quick: bool) -> Iterator[Row]:
    if quick:
        yield from data_set_rows(64, 15, *QUICK)
        return
    for count in (5_000, 50_000):
        yield from data_set_rows(count, 40, "--epochs", 1)
    for task in ("yolo", "faster-rcnn"):
        yield from (crowd_row(task, objects) for objects in (1, 500))
    yield from command_rows(trained("yolo", *RESNET).folder, trained("faces").folder, 100)
