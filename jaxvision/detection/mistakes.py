"""A detector's mistakes on a data set, and the uncertainty of its mAP, as values for JSON."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxvision.data.boxes import Dataset, Example
from jaxvision.detection.scoring import ground_truth
from jaxvision.metrics import Found, mistakes
from jaxvision.metrics.mistakes import Diagnosis

_MOST_LABEL_ERRORS = 100
_LABEL_PROBLEMS = {
    mistakes.BACKGROUND: "no label",
    mistakes.WRONG_CLASS: "another class",
    mistakes.LOOSE_BOX: "labelled with a different box",
}


def name_of(example: Example) -> str:
    """Gives the image's file, or else the place of its labels."""
    source = example.locate()
    return os.fspath(source) if isinstance(source, str | os.PathLike) else example.origin


def _label_error(dataset: Dataset, diagnosis: Diagnosis, index: int) -> dict[str, Any]:
    truth, found, kinds, targets = diagnosis
    target = targets[index]
    return {
        "image": name_of(dataset[found.image[index]]),
        "problem": _LABEL_PROBLEMS[kinds[index]],
        "label": dataset.classes[truth.labels[target]] if target >= 0 else None,
        "predicted": dataset.classes[found.labels[index]],
        "score": float(found.scores[index]),
        "box": [round(x, 2) for x in found.boxes[index].tolist()],
    }


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None


def describe_mistakes(dataset: Dataset, diagnosis: Diagnosis, threshold: float) -> dict[str, Any]:
    """Gives the AP lost to each type of error, and all that depends on the score threshold."""
    given = diagnosis.above(threshold)
    confusion = mistakes.confusion_matrix(given, len(dataset.classes))
    counts, lost = mistakes.count_mistakes(given), mistakes.ap50_lost(diagnosis)
    suspects = mistakes.contradictions(given)[:_MOST_LABEL_ERRORS]
    return {
        "score_threshold": float(threshold),
        "precision": _share(confusion.trace(), confusion[:, :-1].sum()),
        "recall": _share(confusion.trace(), confusion[:-1].sum()),
        "mistakes": {kind: {"count": counts[kind], "ap50_lost": lost[kind]} for kind in counts},
        "classes": list(dataset.classes),
        "confusion": confusion.tolist(),
        "label_errors": [_label_error(dataset, given, index) for index in suspects],
    }


def bootstrap(dataset: Dataset, found: Found) -> dict[str, np.ndarray]:
    """Computes "ap" and "ap50" on resampled images. One data set always gets the same samples."""
    truth, images = ground_truth(dataset), len(dataset)
    samples = int(np.clip(4e6 // (len(truth.labels) + images), 200, 1000))
    counts = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), samples)
    return mistakes.resampled_aps(truth, found, np.ascontiguousarray(counts.T))


def interval(dataset: Dataset, samples: np.ndarray) -> Sequence[float] | None:
    """Gives the middle 95% of bootstrap samples, or None where there is nothing to resample."""
    if len(dataset) < 2 or np.isnan(samples).all():
        return None
    return np.nanquantile(samples, [0.025, 0.975]).tolist()
