"""The splits that `jaxvision train` and `evaluate` take from a source, and pycocotools' scores."""

import contextlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.boxes.splits import Splits


def read_splits(source: Path) -> tuple[Dataset, Dataset]:
    """Gives the training set, and the test set or else the validation set, with equal classes."""
    splits = Splits(source)
    train, (_, test) = splits.for_training()[0], splits.for_evaluation(None, trained_on=True)
    classes = list(dict.fromkeys([*train.classes, *test.classes]))
    return train.with_classes(classes), test.with_classes(classes)


def objects_of(example: Example) -> tuple[np.ndarray, np.ndarray]:
    """Gives the boxes and labels to train on, which leaves out crowds and boxes with no area."""
    kept = ~example.crowd & (example.boxes[:, 2:] > example.boxes[:, :2]).all(axis=1)
    return example.boxes[kept], example.labels[kept]


def _annotation(image: int, box: Any, label: Any) -> dict[str, Any]:
    x, y, right, bottom = map(float, box)
    return {"image_id": image, "category_id": int(label), "bbox": [x, y, right - x, bottom - y]}


def _truth(test: Dataset) -> COCO:
    objects = [
        _annotation(image, box, label) | {"area": float(area), "iscrowd": int(crowd)}
        for image, x in enumerate(test)
        for box, label, area, crowd in zip(x.boxes, x.labels, x.areas, x.crowd, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": id} for id in range(len(test))],
        "categories": [{"id": id} for id in range(len(test.classes))],
        "annotations": [one | {"id": id} for id, one in enumerate(objects, start=1)],
    }
    truth.createIndex()
    return truth


def coco_scores(test: Dataset, found: Iterable) -> dict[str, float]:
    """Scores each image's boxes, scores and labels in `found`."""
    results = [
        _annotation(image, box, label) | {"score": float(score)}
        for image, columns in enumerate(found)
        for box, score, label in zip(*columns, strict=True)
    ]
    if not results:  # pycocotools fails on these.
        return {"ap": 0, "ap50": 0, "images": len(test)}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = _truth(test)
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return {"ap": evaluation.stats[0], "ap50": evaluation.stats[1], "images": len(test)}
