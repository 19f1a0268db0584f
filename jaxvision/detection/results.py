"""COCO results files: a list of `{image_id, category_id, bbox, score}`."""

from pathlib import Path

import msgspec
import numpy as np

from jaxvision.data.dataset import Dataset
from jaxvision.data.documents import read_json
from jaxvision.data.readers.coco import corners_of, index_by_id
from jaxvision.errors import UserError
from jaxvision.metrics import Found


class _Result(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float


def read_results(path: Path, dataset: Dataset) -> Found:
    results, where = read_json(path, list[_Result]), f"{path}: results"
    image_ids, category_ids = [r.image_id for r in results], [r.category_id for r in results]
    boxes, scores = corners_of([r.bbox for r in results]), np.array([r.score for r in results])
    sound = np.isfinite(boxes.sum(axis=1) + scores) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    if not sound.all():
        raise UserError(f"{where}[{sound.argmin()}]: a size is negative or a value is not finite")
    return Found(
        image=index_by_id(image_ids, [e.id for e in dataset], where, "labelled image"),
        boxes=boxes,
        labels=index_by_id(category_ids, dataset.category_ids, where, "labelled category"),
        scores=scores,
    )


def write_results(path: Path, dataset: Dataset, found: Found) -> None:
    """Uses the source's own image and category ids."""
    category_ids = dataset.category_ids
    results = [
        _Result(dataset[image].id, category_ids[label], (x1, y1, x2 - x1, y2 - y1), score)
        for image, (x1, y1, x2, y2), label, score in zip(*(c.tolist() for c in found), strict=True)
    ]
    path.write_bytes(msgspec.json.encode(results))
