"""`jaxvision stylize`: checking the files, painting, and writing the images and their progress."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from PIL import Image
from rich.progress import TaskID

from jaxvision.config.style import RecordConfig, StylizeConfig
from jaxvision.console import progress_bar, say, track
from jaxvision.data.io.ledger import drafted
from jaxvision.data.io.outputs import check_outputs, list_images, output_paths, write_image
from jaxvision.style.images import Shape, resize, shape_at
from jaxvision.style.objective import Costs
from jaxvision.style.stylizer import Progress, Stylizer
from jaxvision.training.guards import stop_requests

_GIF_SIDE = 512

_FRAME_MS, _LAST_FRAME_MS = 120, 2000


def _snapshot_file(folder: Path, step: int) -> Path:
    return folder / f"step-{step:05d}.png"


def recorded_files(config: RecordConfig, steps: int) -> list[Path]:
    """Every file that a recording of this many steps writes."""
    files = [path for path in (config.gif, config.plot) if path]
    if config.snapshots:
        taken = range(config.every, steps + 1, config.every)
        files += [_snapshot_file(config.snapshots, step) for step in taken]
    return files


class Recording:
    def __init__(self, config: RecordConfig) -> None:
        self._config = config
        self._costs: dict[int, list[float]] = {}
        self._frames: list[Image.Image] = []

    def add(self, progress: Progress) -> None:
        self._costs[progress.step] = [cost.item(0) for cost in progress.costs]
        if progress.step % self._config.every:
            return
        if self._config.snapshots:
            write_image(_snapshot_file(self._config.snapshots, progress.step), progress.latest()[0])
        if self._config.gif:
            self._add_frame(progress.latest()[0])

    def _add_frame(self, image: np.ndarray) -> None:
        shape = shape_at(image.shape, min(_GIF_SIDE, max(image.shape)))
        self._frames.append(Image.fromarray(resize(image, shape)))

    def finish(self, image: np.ndarray) -> None:
        if self._config.gif:
            self._add_frame(image)
            self._write_gif(self._config.gif)
        if self._config.plot:
            self._write_plot(self._config.plot)

    def _write_gif(self, path: Path) -> None:
        first, *others = self._frames
        durations = [_FRAME_MS] * len(others) + [_LAST_FRAME_MS]
        with drafted(path) as draft:
            first.save(draft, save_all=True, append_images=others, duration=durations, loop=0)

    def _write_plot(self, path: Path) -> None:
        from jaxvision.plots.charts import Chart, save_charts  # Matplotlib loads slowly.

        steps, costs = list(self._costs), np.transpose(list(self._costs.values()))
        lines = {name: (steps, cost) for name, cost in zip(Costs._fields, costs, strict=True)}
        with drafted(path) as draft:
            save_charts(draft, Chart("Costs", "step", "", lines))


class _Job(NamedTuple):
    photograph: str
    out: Path
    shape: Shape


def _plan_jobs(stylizer: Stylizer, content: str, out: Path) -> list[_Job]:
    """Decodes every photograph, so that a damaged one is found now."""
    photographs = list_images([content])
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
            say("The costs rose, so this is an early image; try a lower --learning-rate.")
        results = progress.best()
        for job, image in zip(jobs, results, strict=True):
            write_image(job.out, image)
            say(f"Wrote {job.out}, {job.shape[1]} x {job.shape[0]}")
        recording.finish(results[0])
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
