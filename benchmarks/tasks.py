"""Every task's training, predictor and `evaluate`, with its defaults for a short run."""

from collections.abc import Iterator
from functools import partial

import jaxvision
from benchmarks.generated import photograph, trained, training_step
from benchmarks.timing import JAXVISION, Row, Timing, time_calls, time_process
from jaxvision.tasks import TASKS

_SETTINGS = ("--seconds", 60)


def task_rows(task: str, *options: object) -> Iterator[Row]:
    run, process = trained(task, *options)
    speed, waiting = training_step(run)
    work = f"`train {task}`, an image, {waiting:.0%} of it waiting for input"
    yield Row(work, Timing(0, 1 / speed, None, process.peak_bytes))
    predictor = jaxvision.load(run)
    yield Row(f"{task} predictor, 640 x 480", time_calls(partial(predictor, photograph(0))))
    several = partial(predictor, list(map(photograph, range(9))))
    yield Row(f"{task} predictor, a list of 9", time_calls(several, calls=1))
    seconds, peak_bytes, _ = time_process([*JAXVISION, "evaluate", run])
    yield Row(f"`evaluate` {task}, first use", Timing(0, seconds, None, peak_bytes))


def rows(quick: bool) -> Iterator[Row]:
    if quick:
        yield from task_rows("yolo", "--backbone", "tiny", "--image-size", 32, "--epochs", 2)
        return
    for task in TASKS:
        yield from task_rows(task, *_SETTINGS)
