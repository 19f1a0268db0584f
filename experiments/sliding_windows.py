"""How much faster is convolutional sliding than cutting out every window, at each stride?

    python -m experiments.sliding_windows [--source DATA] [--seeds 0 1 2] [--epochs N] [--quick]

Both forms find the same boxes, and the convolutional one gains most at the finest stride.
docs/performance.md has the table, which takes about two minutes on two CPU cores.
"""

from pathlib import Path

import tyro

import jaxvision
from experiments.detectors import measure, spread_sample
from jaxvision import data
from jaxvision.config import SlidingWindowConfig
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
    seeds: tuple[int, ...] = (0,),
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
    runs = {seed: out / f"seed-{seed}" for seed in seeds}
    for seed, run in runs.items():
        jaxvision.train(SlidingWindowConfig(data=source, out=run, seed=seed, **settings))
    detectors = list(map(jaxvision.load, runs.values()))
    val = spread_sample(data.Splits(source).for_training()[1], images)
    results: dict[str, list] = {form: [] for form in ("convolutional", "window_by_window")}
    print("| stride | form | AP | AP50 | ms an image |\n|---|---|---|---|---|")
    for stride in strides:
        for form, rows in results.items():
            rows.append(measure([x.sliding(stride=stride, form=form) for x in detectors], val))
            print(f"| {stride} | {form} | {rows[-1]} |", flush=True)
    draw(out / "strides.png", strides, results)


if __name__ == "__main__":
    tyro.cli(main)
