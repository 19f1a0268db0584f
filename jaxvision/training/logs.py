"""A run's `metrics.jsonl`, its TensorBoard events and its curves."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

_FILE = "metrics.jsonl"


def read_log(run: Path) -> list[dict[str, Any]]:
    """The logged rows. A kill may have left half a line at the end, which is left out."""
    text = (run / _FILE).read_text() if (run / _FILE).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


class Log:
    """Opens a run's logs at `step`, dropping what was logged after that checkpoint."""

    def __init__(self, run: Path, step: int) -> None:
        from tensorboardX import SummaryWriter  # Slow to import.

        self._path = run / _FILE
        draft = run / f".{_FILE}.draft"
        draft.write_text("".join(f"{json.dumps(r)}\n" for r in read_log(run) if r["step"] <= step))
        draft.replace(self._path)
        self._events = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1)

    def write(self, step: int, split: str, figures: dict[str, Any]) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"step": step, "split": split, **figures}), file=file)
        for name, value in figures.items():
            if value is not None:
                self._events.add_scalar(f"{split}/{name}", value, step)

    def close(self) -> None:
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
_NOT_DRAWN = ("step", "split", "schedule", "gradient_norm", "images_per_second")
