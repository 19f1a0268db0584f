"""Running a detector over a data set: `jaxvision evaluate`, and validation during training."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxvision.console import say, track
from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.splits import Splits
from jaxvision.detection.predictor import Detections, Detector
from jaxvision.detection.scoring import draw_precision_recall, score_detections, write_results
from jaxvision.errors import UserError
from jaxvision.metrics import Found
from jaxvision.run import Run

EVALUATION_THRESHOLDS = {"score_threshold": 0.001, "iou_threshold": 0.5}
"""AP measures the whole curve, so nearly every detection is kept."""
_CHUNK = 256


def as_columns(detections: Sequence[Detections], classes: list[str], dataset: Dataset) -> Found:
    """Joins all detections into one table, matching `classes` to the data set's by name."""
    places = {name: label for label, name in enumerate(dataset.classes)}
    boxes, scores, labels = (
        np.concatenate([getattr(one, name) for one in detections])
        for name in ("boxes", "scores", "labels")
    )
    labels = np.array([places.get(name, -1) for name in classes])[labels]
    image = np.repeat(np.arange(len(detections)), list(map(len, detections)))
    return Found(*(column[labels >= 0] for column in (image, boxes, labels, scores)))


def detect_dataset(detector: Detector, dataset: Dataset) -> Found:
    detections = []
    starts = range(0, len(dataset), _CHUNK)
    for start in track(starts, "Evaluating", len(starts)):
        sources = [example.checked_source() for example in dataset[start : start + _CHUNK]]
        detections += detector(sources, **EVALUATION_THRESHOLDS)
    return as_columns(detections, detector.classes, dataset)


def _check_classes(detector: Detector, dataset: Dataset, source: str) -> None:
    if dataset.classes and not set(dataset.classes) & set(detector.classes):
        raise UserError(
            f"{source}: none of its classes ({', '.join(dataset.classes[:5])}) is one that the "
            f"run knows ({', '.join(detector.classes[:5])})"
        )
    present = {dataset.classes[label] for label in np.unique(dataset.column("labels"))}
    if unknown := sorted(present - set(detector.classes)):
        say(f"The run does not know these classes, so they score 0: {', '.join(unknown)}")


def _trained_on(run: Run, source: Any, splits: Splits) -> bool:
    """Whether this is the run's own data, even if it has moved and has no splits to tell by."""
    if run.is_own_data(source) or len(splits.names) > 1 or len(splits.read()) < 2:
        return run.is_own_data(source)
    can_train = splits.names[0] in ("train", "val")
    return can_train and run.data_fingerprint == splits.fingerprint()


def evaluate(
    detector: Detector,
    run: Run,
    source: Any,
    split: str | None,
    more: Callable[[Detector, Dataset, Found], dict] = lambda *_: {},
) -> dict[str, Any]:
    """Scores a split, and writes its COCO results and precision-recall curves into the run.

    `more` gives a task's own metrics.
    """
    splits = Splits(run.source(source))
    split, dataset = splits.for_evaluation(split, trained_on=_trained_on(run, source, splits))
    _check_classes(detector, dataset, splits.name)
    found = detect_dataset(detector, dataset)
    scores = score_detections(dataset, found)
    if folder := run.evaluation_folder(source, split):
        write_results(folder / "results.json", dataset, found)
        draw_precision_recall(scores, folder / "precision_recall.png")
        say(f"Wrote results.json and precision_recall.png to {folder}")
    own = more(detector, dataset, found)
    return {"split": split, "images": len(dataset), **own, **scores.figures}
