"""Snapshots, an animation and a plot of one picture's progress."""

from pathlib import Path

import numpy as np
from PIL import Image

from jaxvision.config.style import RecordConfig
from jaxvision.data.pictures import write_image
from jaxvision.style.objective import Costs
from jaxvision.style.pictures import resize, shape_at
from jaxvision.style.stylizer import Progress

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

    def _add_frame(self, picture: np.ndarray) -> None:
        shape = shape_at(picture.shape, min(_GIF_SIDE, max(picture.shape)))
        self._frames.append(Image.fromarray(resize(picture, shape)))

    def finish(self, picture: np.ndarray) -> None:
        if self._config.gif:
            self._add_frame(picture)
            self._write_gif(self._config.gif)
        if self._config.plot:
            self._write_plot(self._config.plot)

    def _write_gif(self, path: Path) -> None:
        first, *others = self._frames
        durations = [_FRAME_MS] * len(others) + [_LAST_FRAME_MS]
        first.save(path, save_all=True, append_images=others, duration=durations, loop=0)

    def _write_plot(self, path: Path) -> None:
        from jaxvision.plots.charts import Chart, save_charts  # Matplotlib loads slowly.

        steps, costs = list(self._costs), np.transpose(list(self._costs.values()))
        lines = {name: (steps, cost) for name, cost in zip(Costs._fields, costs, strict=True)}
        save_charts(path, Chart("Costs", "step", "", lines))
