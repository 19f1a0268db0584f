"""All five detectors on one data set, at equal training time: AP against milliseconds an image.

python -m experiments.detectors [--source DATA] [--seconds S] [--quick]

Each trains for 150 s, so on any machine this takes a quarter of an hour. Runs that have finished
are reused, and `python -m benchmarks.scores --out` gives its runs the same names. The times
include selective search. Sliding windows train `tiny`, and the others `--backbone`.

On the raccoon data set and two CPU cores, expect an AP of about 0.51 at under 20 ms for yolo and
faster-rcnn, 0.48 at 70 ms for fast-rcnn, 0.40 at 900 ms for rcnn, and 0.36 at 20 ms for windows.
"""

import math
import time
from pathlib import Path
from typing import NamedTuple

import tyro

import jaxvision
from jaxvision import data
from jaxvision.config.backbones import BackboneName
from jaxvision.detection.evaluation import EVALUATION_THRESHOLDS, as_columns
from jaxvision.detection.predictor import Detector
from jaxvision.detection.scoring import score_detections
from jaxvision.plots.charts import Chart, save_charts
from jaxvision.tasks import TASKS

DETECTORS = ("yolo", "sliding-window", "rcnn", "fast-rcnn", "faster-rcnn")


class Result(NamedTuple):
    ap: float
    ap50: float
    milliseconds: float

    def __str__(self) -> str:
        return f"{self.ap:.3f} | {self.ap50:.3f} | {self.milliseconds:.1f}"


def measure(detector: Detector, dataset: data.Dataset) -> Result:
    """The time runs from decoded images to boxes, and leaves out compiling."""
    images = [example.image for example in dataset]
    detector(images[: detector.batch_size + len(images) % detector.batch_size])
    began = time.perf_counter()
    found = detector(images, **EVALUATION_THRESHOLDS)
    milliseconds = 1e3 * (time.perf_counter() - began) / len(images)
    figures = score_detections(dataset, as_columns(found, detector.classes, dataset)).figures
    return Result(figures["ap"], figures["ap50"], milliseconds)


def spread_sample(dataset: data.Dataset, images: int | None) -> data.Dataset:
    return dataset[:: math.ceil(len(dataset) / images)] if images else dataset


def draw(path: Path, results: dict[str, Result]) -> None:
    points = {task: ([result.milliseconds], [result.ap]) for task, result in results.items()}
    axes = {"xscale": "log", "ylim": (0, 1)}
    save_charts(path, Chart("Accuracy against time", "milliseconds an image", "AP", points, axes))


def main(
    source: str = "synthetic",
    out: Path = Path("runs/detectors"),
    seconds: float = 150,
    epochs: int | None = None,
    backbone: BackboneName = "resnet18",
    image_size: int | None = None,
    images: int | None = None,
    quick: bool = False,
) -> None:
    if quick:
        epochs, backbone, image_size, images = 1, "tiny", 96, 16
    length = {"epochs": epochs} if epochs else {"seconds": seconds}
    _, held_out = data.Splits(source).for_evaluation(None, trained_on=True)
    held_out, results = spread_sample(held_out, images), {}
    for task in DETECTORS:
        network = {"backbone": "tiny" if task == "sliding-window" else backbone}
        run = out / f"{task}-{Path(source).name}"
        settings = {"data": source, "out": run, "image_size": image_size}
        jaxvision.train(TASKS[task].config(**settings, **length, **network))
        results[task] = measure(jaxvision.load(run), held_out)
    print(f"On {len(held_out)} held-out images:\n")
    print("| detector | AP | AP50 | ms an image |\n|---|---|---|---|")
    print("\n".join(f"| {task} | {result} |" for task, result in results.items()))
    draw(out / "detectors.png", results)


if __name__ == "__main__":
    tyro.cli(main)
