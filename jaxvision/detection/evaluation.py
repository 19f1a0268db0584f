"""Running detectors over a data set: `jaxvision evaluate` and `compare`, and validation."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxvision.console import say, track
from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.splits import Splits
from jaxvision.detection.mistakes import bootstrap, describe_mistakes, interval
from jaxvision.detection.predictor import Detections, Detector
from jaxvision.detection.scoring import (
    Scores,
    draw_precision_recall,
    ground_truth,
    score_detections,
    write_results,
)
from jaxvision.errors import UserError
from jaxvision.metrics import Found
from jaxvision.metrics.mistakes import Diagnosis, diagnose
from jaxvision.run import Run
from jaxvision.training.leakage import Leakage

EVALUATION_THRESHOLDS: dict[str, Any] = {"score_threshold": 0.001, "iou_threshold": 0.5}
"""AP measures the whole curve, so nearly every detection is kept."""
_CHUNK = 256
_FEWEST_KEPT = 1000
_FEWEST_COMPARED = 6
"""One of two equal runs wins on all of five images more than once in twenty."""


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


def _stream(detector: Detector, dataset: Dataset) -> Iterator[Detections | UserError]:
    for start in range(0, len(dataset), _CHUNK):
        sources = [example.checked_source() for example in dataset[start : start + _CHUNK]]
        yield from detector.stream(sources, **EVALUATION_THRESHOLDS)


def detect_dataset(detector: Detector, dataset: Dataset) -> Found:
    """Detects down to a score near 0. Of a tiled image's many detections it keeps the best."""
    limit = max(_FEWEST_KEPT, 3 * max(len(example.labels) for example in dataset))
    detections = []
    for found in track(_stream(detector, dataset), "Evaluating", len(dataset)):
        if isinstance(found, UserError):
            raise found
        detections.append(found[np.arange(min(len(found), limit))])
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


def _choose_split(
    runs: Sequence[Run], splits: Splits, split: str | None
) -> tuple[str, Dataset, list[dict[str, int]]]:
    """Gives the images that every run may be scored on, their split, and each run's overlap."""
    choices = [Leakage(run, Splits, splits).for_evaluation(split) for run in runs]
    name, fewest, _ = min(choices, key=lambda choice: len(choice[1]))
    shared = set.intersection(*({e.locate for e in dataset} for _, dataset, _ in choices))
    if not shared:
        raise UserError(f"{splits.name}: one run or another trained on every image")
    return name, fewest.subset(e for e in fewest if e.locate in shared), [c[2] for c in choices]


class _Evaluation(NamedTuple):
    metrics: dict[str, Any]
    found: Found
    scores: Scores
    diagnosis: Diagnosis
    samples: dict[str, np.ndarray]
    """The bootstrap samples of "ap" and "ap50"."""


def _measure(detector: Detector, split: str, dataset: Dataset) -> _Evaluation:
    found = detect_dataset(detector, dataset)
    scores, diagnosis = score_detections(dataset, found), diagnose(ground_truth(dataset), found)
    samples = bootstrap(dataset, found)
    metrics = {"split": split, "images": len(dataset), **scores.figures}
    metrics |= {f"{name}_interval": interval(dataset, x) for name, x in samples.items()}
    metrics |= describe_mistakes(dataset, diagnosis, detector.score_threshold)
    return _Evaluation(metrics, found, scores, diagnosis, samples)


def _write_files(folder: Path, run: Run, dataset: Dataset, evaluation: _Evaluation) -> None:
    from jaxvision.detection.report import write_report  # Training does without Jinja.

    metrics, found, scores, diagnosis, _ = evaluation
    write_results(folder / "results.json", dataset, found)
    draw_precision_recall(scores, folder / "precision_recall.png")
    write_report(folder / "report.html", run.name, dataset, diagnosis, metrics, scores.precision50)
    say(f"Wrote report.html, results.json and precision_recall.png to {folder}")


def evaluate(
    detector: Detector,
    run: Run,
    source: Any,
    split: str | None,
    more: Callable[[Detector, Dataset, Found], dict] = lambda *_: {},
) -> dict[str, Any]:
    """Scores a split, and writes a page of its mistakes and its COCO results into the run.

    `more` gives a task's own metrics.
    """
    splits = Splits(run.source(source))
    split, dataset, (overlap,) = _choose_split([run], splits, split)
    _check_classes(detector, dataset, splits.name)
    evaluation = _measure(detector, split, dataset)
    if folder := run.evaluation_folder(source, split):
        _write_files(folder, run, dataset, evaluation)
    own = more(detector, dataset, evaluation.found)
    return {"split": split, "images": len(dataset), **overlap, **own, **evaluation.metrics}


def compare(
    detectors: Sequence[Detector], runs: Sequence[Run], source: Any, split: str | None
) -> list[dict[str, Any]]:
    """Scores detectors on the same images, and tests each one's mAP against the best one's.

    The bootstrap is paired, so the test is sharper than a look at whether two intervals overlap.
    """
    splits, rows, samples = Splits(source), [], []
    split, dataset, overlaps = _choose_split(runs, splits, split)
    for detector, overlap in zip(detectors, overlaps, strict=True):
        _check_classes(detector, dataset, splits.name)
        evaluation = _measure(detector, split, dataset)
        rows.append(evaluation.metrics | overlap)
        samples.append(evaluation.samples["ap"])
    best = int(np.argmax([row["ap"] or 0 for row in rows]))
    for index, row in enumerate(rows):
        gaps = samples[best] - samples[index]
        gap = interval(dataset, gaps) if len(dataset) >= _FEWEST_COMPARED else None
        row["ap_behind"] = (rows[best]["ap"] or 0) - (row["ap"] or 0)
        row["ap_behind_interval"] = gap if index != best else None
        row["within_noise"] = (gap is None or gap[0] <= 0) if index != best else None
    return rows
