"""`jaxvision stylize`: check everything, paint, and write the pictures."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import jax
from rich.progress import TaskID

from jaxvision.config.style import RecordConfig, StylizeConfig
from jaxvision.console import progress_bar, say, track
from jaxvision.data.pictures import (
    check_outputs,
    list_pictures,
    output_paths,
    write_image,
)
from jaxvision.style.pictures import Shape
from jaxvision.style.recording import Recording, recorded_files
from jaxvision.style.stylizer import Progress, Stylizer
from jaxvision.training.guards import stop_requests


class _Job(NamedTuple):
    photograph: str
    out: Path
    shape: Shape


def _plan_jobs(stylizer: Stylizer, content: str, out: Path) -> list[_Job]:
    """Decodes every photograph, so that a damaged one is found now."""
    photographs = list_pictures([content], out)
    shapes = [stylizer.shape_for(p) for p in track(photographs, "Reading", len(photographs))]
    paths = output_paths(photographs, out) if Path(content).is_dir() else [out]
    return list(map(_Job, photographs, paths, shapes))


def _one_for_each_device(jobs: list[_Job]) -> Iterator[list[_Job]]:
    """Groups of one shape, since all devices run the same program."""
    by_shape, devices = defaultdict(list), jax.local_device_count()
    for job in jobs:
        by_shape[job.shape].append(job)
    for alike in by_shape.values():
        yield from (alike[start : start + devices] for start in range(0, len(alike), devices))


def _status(progress: Progress) -> str:
    (height, width), costs = progress.level.shape, progress.costs
    return f"{width} x {height}  content {costs.content.mean():.3f}  style {costs.style.mean():.3f}"


def _paint(stylizer: Stylizer, jobs: list[_Job], record: RecordConfig) -> None:
    recording, name = Recording(record), ", ".join(Path(job.photograph).name for job in jobs)
    steps = stylizer.progress([job.photograph for job in jobs], record.every)
    # Until the weights are there and the first steps done, Ctrl-C has nothing to save.
    first = next(steps)
    with stop_requests() as stop, progress_bar() as bar:
        tasks: dict[Shape, TaskID] = {}
        for progress in chain([first], steps):
            level = progress.level  # A bar for each size, as their steps differ in length.
            if level.shape not in tasks:
                tasks[level.shape] = bar.add_task(name, total=len(level.rates), status="")
            done = progress.step - level.earlier_steps
            bar.update(tasks[level.shape], completed=done, status=_status(progress))
            recording.add(progress)
            if stop.is_set():
                say(f"Stopped at step {progress.step} of {progress.steps}.")
                break
        if not (progress.costs.total < 2 * progress.state.best_total).all():
            say("The costs rose, so this is an early picture; try a lower --learning-rate.")
        pictures = progress.best()
        for job, picture in zip(jobs, pictures, strict=True):
            write_image(job.out, picture)
            say(f"Wrote {job.out}, {job.shape[1]} x {job.shape[0]}")
        recording.finish(pictures[0])
    if stop.is_set():
        raise KeyboardInterrupt


def stylize_files(
    content: str, paintings: list[Path], out: Path, config: StylizeConfig, record: RecordConfig
) -> None:
    """`content` is a photograph and `out` a file, or both are folders."""
    stylizer = Stylizer(paintings, config)
    record.check(of_folder=Path(content).is_dir())
    jobs = _plan_jobs(stylizer, content, out)
    inputs = [
        *paintings,
        *(Path(job.photograph) for job in jobs),
        config.start_file,
        config.weights,
    ]
    recorded = recorded_files(record, stylizer.levels(jobs[0].shape)[-1].last_step)
    check_outputs([job.out for job in jobs] + recorded, [path for path in inputs if path])
    for group in _one_for_each_device(jobs):
        _paint(stylizer, group, record)
