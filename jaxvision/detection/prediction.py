"""`jaxvision predict` for a detector."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxvision.config.prediction import PredictConfig
from jaxvision.data.images import read_image
from jaxvision.data.pictures import write_image
from jaxvision.detection.predictor import Detections, Detector
from jaxvision.errors import UserError
from jaxvision.plots.boxes import draw_boxes


def _as_json(found: Detections, classes: list[str]) -> list[dict[str, Any]]:
    return [
        {"box": [round(x, 2) for x in box], "score": score, "label": classes[label]}
        for box, score, label in zip(*(column.tolist() for column in found), strict=True)
    ]


def predict(
    detector: Detector, images: list[str], pictures: list[Path] | None, config: PredictConfig
) -> Iterator[dict[str, Any] | UserError]:
    for index, found in enumerate(detector.stream(images, **dataclasses.asdict(config))):
        if isinstance(found, UserError):
            yield found
            continue
        if pictures:
            image = read_image(images[index])
            drawn = draw_boxes(image, found.boxes, found.labels, detector.classes, found.scores)
            write_image(pictures[index], drawn)
        yield {"image": images[index], "detections": _as_json(found, detector.classes)}
