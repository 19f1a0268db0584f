"""The localizer's own figures: presence, class and box."""

from typing import Any

import numpy as np

from jaxvision import metrics, ops
from jaxvision.data import Canvases, Dataset
from jaxvision.data.backgrounds import background_crops
from jaxvision.data.boxes import areas_of
from jaxvision.detection import evaluation
from jaxvision.detection.predictor import Detector
from jaxvision.inference import Prepared
from jaxvision.run import Run


def _largest_objects(dataset: Dataset) -> np.ndarray:
    """For each image that has one, its largest object's place among all of the data set's."""
    areas = areas_of(dataset.column("boxes")) * ~dataset.column("crowd")
    order = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]
    return order[np.unique(dataset.image_of_each_object()[order], return_index=True)[1]]


def _one_an_image(found: metrics.Found, count: int) -> metrics.Found:
    """Where nothing was found, the score is 0 and the label -1."""
    rows = metrics.Found(
        np.arange(count), np.zeros((count, 4)), np.full(count, -1), np.zeros(count)
    )
    for row, column in zip(rows, found, strict=True):
        row[found.image] = column
    return rows


def crops_of(dataset: Dataset, canvas: tuple[int, int]) -> list[np.ndarray]:
    return list(background_crops(dataset, dataset.image_sizes(), canvas))


def presence_scores(
    detector: Detector, dataset: Dataset, found: metrics.Found, crops: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of the images with an object, and those of empty images and of crops."""
    scores = _one_an_image(found, len(dataset)).scores
    empty = [not len(example.labels) for example in dataset]
    of_crops = [one.scores.sum() for one in detector(crops, score_threshold=0)]
    with_object = dataset.image_of_each_object()[_largest_objects(dataset)]
    return scores[with_object], np.concatenate([scores[empty], of_crops])


def object_figures(dataset: Dataset, found: metrics.Found) -> dict[str, float | None]:
    largest, rows = _largest_objects(dataset), _one_an_image(found, len(dataset))
    pictures = dataset.image_of_each_object()[largest]
    overlaps = np.asarray(ops.aligned_iou(rows.boxes[pictures], dataset.column("boxes")[largest]))
    each = {
        "class_accuracy": rows.labels[pictures] == dataset.column("labels")[largest],
        "box_accuracy": overlaps >= 0.5,
        "mean_iou": overlaps,
    }
    return {name: float(values.mean()) if len(largest) else None for name, values in each.items()}


def validation_figures(
    detector: Detector, canvases: Canvases, crops: list[np.ndarray]
) -> dict[str, Any]:
    dataset = canvases.dataset
    prepared = (Prepared(canvases[i].images, canvases.letterbox(i)) for i in range(len(dataset)))
    detections = list(detector.stream_prepared(prepared, **evaluation.EVALUATION_THRESHOLDS))
    found = evaluation.as_columns(detections, detector.classes, dataset)
    scores = presence_scores(detector, dataset, found, crops)
    threshold = metrics.presence_threshold(*scores)
    presence = {"presence_accuracy": metrics.presence_accuracy(*scores, threshold)}
    return presence | object_figures(dataset, found) | {"score_threshold": threshold}


def _own_figures(detector: Detector, dataset: Dataset, found: metrics.Found) -> dict[str, Any]:
    crops = crops_of(dataset, detector.canvas)
    objects, backgrounds = presence_scores(detector, dataset, found, crops)
    accuracy = metrics.presence_accuracy(objects, backgrounds, detector.score_threshold)
    presence = {"backgrounds": len(backgrounds), "presence_accuracy": accuracy}
    return presence | object_figures(dataset, found)


def evaluate(detector: Detector, run: Run, source: str | None, split: str | None) -> dict[str, Any]:
    """A detector's figures, and the localizer's own."""
    return evaluation.evaluate(detector, run, source, split, _own_figures)
