"""A run's `metrics.jsonl`, its TensorBoard events and its curves."""

import json
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxvision.run import write_whole
from jaxvision.training.distributed import is_first

_FILE = "metrics.jsonl"


def read_log(run: str | os.PathLike) -> list[dict[str, Any]]:
    """Gives the logged rows, but for any that a crash left half written."""
    rows, path = [], Path(run, _FILE)
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            rows.append(json.loads(line))
    return rows


class _Events:
    """Writes TensorBoard events at once, as tensorboardX's own thread would die on a full disk."""

    def __init__(self, folder: Path, step: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter  # Slow to import.

        folder.mkdir(exist_ok=True)
        self._file = EventsWriter(str(folder.absolute() / "events"), f".{step}")
        # This tells TensorBoard to forget what an earlier process logged from here on.
        self.write(step + 1, session_log={"status": "START"})

    def write(self, step: int, **content: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._file.write_event(Event(wall_time=time.time(), step=step, **content))
        self._file.flush()

    def close(self) -> None:
        self._file.close()


class Log:
    """Opens a run's logs at `step`, dropping what was logged after that checkpoint.

    In all processes but the first it does nothing.
    """

    def __init__(self, run: Path, step: int) -> None:
        self._path, self._events = run / _FILE, None
        if is_first():
            kept = [row for row in read_log(run) if row["step"] <= step]
            write_whole(self._path, "".join(f"{json.dumps(row)}\n" for row in kept).encode())
            self._events = _Events(run / "tensorboard", step)

    def write(self, step: int, split: str, metrics: dict[str, Any]) -> None:
        if not self._events:
            return
        with self._path.open("a") as file:
            print(json.dumps({"step": step, "split": split, **metrics}), file=file)
        scalars = [
            {"tag": f"{split}/{name}", "simple_value": value}
            for name, value in metrics.items()
            if value is not None
        ]
        self._events.write(step, summary={"value": scalars})

    def close(self) -> None:
        if self._events:
            self._events.close()


def draw_curves(run: Path) -> None:
    """Writes `curves.png`: the loss, what validation measured, and the loss's own metrics."""
    from jaxvision.plots.charts import Chart, save_charts  # Matplotlib loads slowly.

    charts: dict[str, dict] = {name: defaultdict(lambda: ([], [])) for name in _TITLES}
    for row in read_log(run):
        for name, value in row.items():
            if name not in _NOT_DRAWN and value is not None:
                chart, line = ("loss", row["split"]) if name == "loss" else (row["split"], name)
                charts[chart][line][0].append(row["step"])
                charts[chart][line][1].append(value)
    drawn = [Chart(_TITLES[name], "step", "", lines) for name, lines in charts.items() if lines]
    save_charts(run / "curves.png", *drawn)


_TITLES = {"loss": "Loss", "val": "Validation", "train": "Training"}
_NOT_DRAWN = ("step", "split", "schedule", "gradient_norm", "images_per_second", "input_wait")
