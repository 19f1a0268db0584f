"""Which detector gives the most AP for its milliseconds, after the same training time?

    python -m experiments.detectors [--source DATA] [--seeds 0 1 2] [--seconds S] [--quick]

On the raccoon photographs YOLO and Faster R-CNN lead on both counts, and R-CNN is by far the
slowest; docs/performance.md has the figures. Each of the five trains for 150 s.
The times include selective search. Sliding windows train `tiny`, and the others `--backbone`.
"""

import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro

import jaxvision
from jaxvision import config, data
from jaxvision.detection.predictor import Detector
from jaxvision.plots.charts import Chart, save_charts

DETECTORS = (
    config.YoloConfig,
    config.SlidingWindowConfig,
    config.RcnnConfig,
    config.FastRcnnConfig,
    config.FasterRcnnConfig,
)


class Result(NamedTuple):
    ap: float
    ap50: float
    milliseconds: float

    def __str__(self) -> str:
        return f"{self.ap:.3f} | {self.ap50:.3f} | {self.milliseconds:.1f}"


def measure(detectors: list[Detector], dataset: data.Dataset) -> Result:
    """Averages over detectors. The time runs from decoded images to boxes, without compiling."""
    images, rows = [example.image for example in dataset], []
    for detector in detectors:
        scores = jaxvision.evaluate(detector, dataset)
        began = time.perf_counter()
        detector(images, score_threshold=0.001)
        rows.append(
            [scores["ap"], scores["ap50"], 1e3 * (time.perf_counter() - began) / len(images)]
        )
    return Result(*np.mean(rows, axis=0))


def spread_sample(dataset: data.Dataset, images: int | None) -> data.Dataset:
    return dataset[:: math.ceil(len(dataset) / images)] if images else dataset


def draw(path: Path, results: dict[str, Result]) -> None:
    points = {task: ([result.milliseconds], [result.ap]) for task, result in results.items()}
    axes = {"xscale": "log", "ylim": (0, 1)}
    save_charts(path, Chart("Accuracy against time", "milliseconds an image", "AP", points, axes))


def main(
    source: str = "synthetic",
    out: Path = Path("runs/detectors"),
    seeds: tuple[int, ...] = (0,),
    seconds: float = 150,
    epochs: int | None = None,
    backbone: str = "resnet18",
    image_size: int | None = None,
    images: int | None = None,
    quick: bool = False,
) -> None:
    if quick:
        epochs, backbone, image_size, images = 1, "tiny", 96, 16
    length = {"epochs": epochs} if epochs else {"seconds": seconds}
    _, held_out = data.Splits(source).for_evaluation(None, trained_on=True)
    held_out, results = spread_sample(held_out, images), {}
    for kind in DETECTORS:
        network = {"backbone": "tiny" if kind is config.SlidingWindowConfig else backbone}
        settings = {"data": source, "image_size": image_size, **length, **network}
        runs = {seed: out / f"{kind.TASK}-{Path(source).name}-{seed}" for seed in seeds}
        for seed, run in runs.items():
            jaxvision.train(kind(out=run, seed=seed, **settings))
        results[kind.TASK] = measure(list(map(jaxvision.load, runs.values())), held_out)
    print(f"On {len(held_out)} held-out images:\n")
    print("| detector | AP | AP50 | ms an image |\n|---|---|---|---|")
    print("\n".join(f"| {task} | {result} |" for task, result in results.items()))
    draw(out / "detectors.png", results)


if __name__ == "__main__":
    tyro.cli(main)
