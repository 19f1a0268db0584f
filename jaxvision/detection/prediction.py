"""`jaxvision predict` for a detector."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxvision.config.detection import PredictConfig
from jaxvision.detection.predictor import Detections, Detector
from jaxvision.inference.files import Report, predict_files


def _as_json(found: Detections, classes: list[str]) -> list[dict[str, Any]]:
    return [
        {"box": [round(x, 2) for x in box], "score": score, "label": classes[label]}
        for box, score, label in zip(*(column.tolist() for column in found), strict=True)
    ]


def predict(
    detector: Detector, images: list[str], pictures: list[Path] | None, config: PredictConfig
) -> Iterator[Report]:
    def describe(found: Detections) -> dict[str, Any]:
        return {"detections": _as_json(found, detector.classes)}

    return predict_files(
        detector, images, pictures, describe=describe, draw=detector.draw, **config.chosen()
    )
