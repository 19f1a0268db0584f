"""The page that `jaxvision evaluate` writes for a detector: one HTML file with no scripts."""

import base64
import io
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from jaxvision.console import printable
from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.io.images import read_image
from jaxvision.detection.mistakes import name_of
from jaxvision.metrics import mistakes
from jaxvision.metrics.detection import RECALLS
from jaxvision.metrics.mistakes import Diagnosis
from jaxvision.run import write_whole

_WORST_IMAGES, _SUSPECTS, _MATRIX_CLASSES = 12, 24, 30
_IMAGE_SIDE, _CROP_SIDE = 1000, 240
_MOST_CAPTIONS = 15
"""More would hide the image. A box still gives its text to the pointer."""


class _Box(NamedTuple):
    corners: list[float]
    style: str
    text: str


class _View(NamedTuple):
    """A part of an image as a JPEG in base 64, and the `xyxy` window that it shows."""

    jpeg: str
    window: list[float]


def _view(example: Example, window: np.ndarray, side: int) -> _View:
    zoom = min(1, side / (window[2:] - window[:2]).max())
    height, width = np.ceil(zoom * np.array(example.size)).astype(int).tolist()
    image = Image.fromarray(read_image(example.checked_source(), size=(height, width)))
    corners = np.concatenate([np.floor(zoom * window[:2]), np.ceil(zoom * window[2:])])
    image.crop(corners.tolist()).save(file := io.BytesIO(), "JPEG", quality=80)
    return _View(base64.b64encode(file.getvalue()).decode(), (corners / zoom).tolist())


def _true_box(dataset: Dataset, diagnosis: Diagnosis, index: int, style: str) -> _Box:
    truth = diagnosis.truth
    return _Box(truth.boxes[index].tolist(), style, dataset.classes[truth.labels[index]])


def _predicted_box(dataset: Dataset, diagnosis: Diagnosis, index: int) -> _Box:
    found, kind = diagnosis.found, diagnosis.kinds[index]
    style = {mistakes.RIGHT: "right", mistakes.IGNORED: "ignored"}.get(kind, "wrong")
    text = f"{dataset.classes[found.labels[index]]} {found.scores[index]:.2f}"
    reason = f": {mistakes.MISTAKES[kind].replace('_', ' ')}" if kind >= 0 else ""
    return _Box(found.boxes[index].tolist(), style, text + reason)


def _worst_images(dataset: Dataset, diagnosis: Diagnosis) -> Iterator[dict[str, Any]]:
    """Yields the images with the most false positives and unfound objects."""
    truth, found, kinds, _ = diagnosis
    unfound = diagnosis.objects_without(mistakes.RIGHT)
    styles = np.select([truth.crowd, unfound], ["ignored", "unfound"], "right")
    wrong, lost = (
        np.bincount(images, minlength=len(dataset))
        for images in (found.image[kinds >= 0], truth.image[unfound])
    )
    worst = np.argsort(-(wrong + lost), kind="stable")[:_WORST_IMAGES]
    for image in worst[(wrong + lost)[worst] > 0]:
        example = dataset[image]
        objects, detections = (np.flatnonzero(x.image == image).tolist() for x in (truth, found))
        yield {
            "name": name_of(example),
            "wrong": wrong[image],
            "unfound": lost[image],
            "view": _view(example, np.array([0, 0, *example.size[::-1]]), _IMAGE_SIDE),
            "truth": [_true_box(dataset, diagnosis, i, styles[i]) for i in objects],
            "predicted": [_predicted_box(dataset, diagnosis, i) for i in detections],
        }


def _close_ups(dataset: Dataset, diagnosis: Diagnosis) -> Iterator[dict[str, Any]]:
    """Yields the surroundings of each likely labelling error."""
    for index in mistakes.contradictions(diagnosis)[:_SUSPECTS]:
        box, target = diagnosis.found.boxes[index], diagnosis.targets[index]
        example = dataset[diagnosis.found.image[index]]
        sides = np.minimum(2 * max((box[2:] - box[:2]).max(), 16), example.size[::-1])
        corner = np.clip((box[:2] + box[2:] - sides) / 2, 0, example.size[::-1] - sides)
        labelled = [_true_box(dataset, diagnosis, target, "unfound")] if target >= 0 else []
        yield {
            "view": _view(example, np.concatenate([corner, corner + sides]), _CROP_SIDE),
            "boxes": [*labelled, _predicted_box(dataset, diagnosis, index)],
        }


def _confusion(metrics: dict[str, Any]) -> dict[str, Any]:
    """Keeps the classes that occur and, of many, those with the most mistakes."""
    matrix, names = np.array(metrics["confusion"]), [*metrics["classes"], "background"]
    seen = np.flatnonzero((matrix.sum(axis=0) + matrix.sum(axis=1))[:-1])
    errors = matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal()
    shown = [*sorted(sorted(seen.tolist(), key=lambda label: -errors[label])[:_MATRIX_CLASSES]), -1]
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    return {
        "names": [names[label] for label in shown],
        "counts": matrix[np.ix_(shown, shown)].tolist(),
        "shares": shares[np.ix_(shown, shown)].tolist(),
        "left_out": len(seen) + 1 - len(shown),
    }


def _curves(metrics: dict[str, Any], precision50: dict[str, np.ndarray]) -> Iterator[dict]:
    for name, row in sorted(metrics["per_class"].items(), key=lambda item: item[1]["ap50"]):
        points = zip(100 * RECALLS, 100 - 100 * precision50[name], strict=True)
        yield {"name": name, **row, "points": " ".join(f"{x:.0f},{y:.1f}" for x, y in points)}


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["text"] = printable
    environment.filters["file_name"] = lambda path: Path(path).name
    environment.filters["metric"] = lambda value: "-" if value is None else f"{value:.3f}"
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(source)


def write_report(
    path: Path,
    title: str,
    dataset: Dataset,
    diagnosis: Diagnosis,
    metrics: dict[str, Any],
    precision50: dict[str, np.ndarray],
) -> None:
    """Writes the page for the `metrics` of an evaluation, with each class's precision curve."""
    given = diagnosis.above(metrics["score_threshold"])
    page = _template().render(
        title=title,
        metrics=metrics,
        curves=list(_curves(metrics, precision50)),
        confusion=_confusion(metrics),
        close_ups=list(_close_ups(dataset, given)),
        worst=list(_worst_images(dataset, given)),
        most_captions=_MOST_CAPTIONS,
    )
    write_whole(path, page.encode())
