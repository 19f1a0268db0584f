"""Stride against AP and time, window by window and convolutionally.

    python -m experiments.sliding_windows [--source DATA] [--epochs N] [--quick]

One classifier is trained, and slid over validation images at each stride in both forms.

On two CPU cores it takes about two minutes. docs/sliding-windows.md has the table to expect.
"""

from pathlib import Path
from typing import get_args

import tyro

import jaxvision
from experiments.detectors import measure, spread_sample
from jaxvision import data
from jaxvision.config.detection import SlidingWindowConfig
from jaxvision.detection.sliding_window.predictor import Form
from jaxvision.plots.charts import Chart, save_charts


def draw(path: Path, strides: tuple[int, ...], results: dict[str, list]) -> None:
    scores = {form: (strides, [row.ap for row in rows]) for form, rows in results.items()}
    times = {form: (strides, [row.milliseconds for row in rows]) for form, rows in results.items()}
    save_charts(
        path,
        Chart("Both forms find the same boxes", "stride, pixels", "AP", scores),
        Chart("Time", "stride, pixels", "milliseconds an image", times, {"yscale": "log"}),
    )


def main(
    source: str = "synthetic",
    out: Path = Path("runs/sliding-windows"),
    epochs: int = 2,
    image_size: int = 128,
    shapes: int = 3,
    strides: tuple[int, ...] = (6, 12, 24),
    images: int = 16,
    quick: bool = False,
) -> None:
    if quick:
        image_size, shapes, strides = 64, 2, strides[:1]
    settings = {"epochs": epochs, "image_size": image_size, "shapes": shapes}
    jaxvision.train(SlidingWindowConfig(data=source, out=out / "run", **settings))
    detector = jaxvision.load(out / "run")
    val = spread_sample(data.Splits(source).for_training()[1], images)
    results: dict[str, list] = {form: [] for form in get_args(Form)}
    print("| stride | form | AP | AP50 | ms an image |\n|---|---|---|---|---|")
    for stride in strides:
        for form, rows in results.items():
            rows.append(measure(detector.sliding(stride=stride, form=form), val))
            print(f"| {stride} | {form} | {rows[-1]} |", flush=True)
    draw(out / "strides.png", strides, results)


if __name__ == "__main__":
    tyro.cli(main)
