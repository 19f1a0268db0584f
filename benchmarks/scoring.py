"""`jaxvision score` beside pycocotools, each as a whole process, on generated detections."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.timing import JAXVISION, Row, time_process

PYCOCOTOOLS = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

truth = COCO(sys.argv[1])
evaluation = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
print(evaluation.stats.tolist())
"""


_SIZE, _CLASSES = {"width": 640, "height": 480}, 80


def _random_boxes(rng: np.random.Generator, count: int) -> np.ndarray:
    sizes = np.exp(rng.uniform(2, 5.7, (count, 1)) + rng.uniform(0, 0.4, (count, 2)))
    return np.hstack([rng.random((count, 2)) * (list(_SIZE.values()) - sizes), sizes]).round(2)


def _records(columns: dict[str, np.ndarray]) -> list[dict]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _objects(rng: np.random.Generator, images: int) -> dict[str, np.ndarray]:
    """Draws seven objects an image, as COCO has."""
    boxes = _random_boxes(rng, count := 7 * images)
    return {
        "id": np.arange(count) + 1,
        "image_id": np.sort(rng.integers(images, size=count)),
        "category_id": rng.integers(_CLASSES, size=count),
        "bbox": boxes,
        "area": boxes[:, 2] * boxes[:, 3],
        "iscrowd": np.zeros(count, int),
    }


def _detections(rng: np.random.Generator, objects: dict, count: int) -> dict[str, np.ndarray]:
    """Puts half near an object and in its class, where the nearer they lie the more they score."""
    near, error = np.sort(rng.integers(len(objects["id"]), size=count)), rng.random((count, 1))
    true, is_false = objects["bbox"][near], rng.random(count) < 0.5
    moved = true + rng.uniform(-0.3, 0.3, (count, 4)) * error * np.tile(true[:, 2:], 2)
    any_class = rng.integers(_CLASSES, size=count)
    return {
        "image_id": objects["image_id"][near],
        "category_id": np.where(is_false, any_class, objects["category_id"][near]),
        "bbox": np.where(is_false[:, None], _random_boxes(rng, count), moved).round(2),
        "score": (rng.random(count) * (1 - error[:, 0]) / (1 + is_false)).round(5),
    }


def _write_files(images: int, folder: Path) -> tuple[Path, Path]:
    objects = _objects(rng := np.random.default_rng(0), images)
    truth = {
        "info": {},
        "images": [{"id": id, "file_name": f"{id}.jpg", **_SIZE} for id in range(images)],
        "annotations": _records(objects),
        "categories": [{"id": id, "name": f"{id:02}"} for id in range(_CLASSES)],
    }
    files = folder / "instances.json", folder / "results.json"
    files[0].write_bytes(msgspec.json.encode(truth))
    files[1].write_bytes(msgspec.json.encode(_records(_detections(rng, objects, 100 * images))))
    return files


def score(quick: bool) -> Iterator[Row]:
    images = 10 if quick else 500
    with tempfile.TemporaryDirectory() as folder:
        files = _write_files(images, Path(folder))
        ours = time_process([*JAXVISION, "score", *files, "--json"])
        peer = None if quick else time_process([sys.executable, "-c", PYCOCOTOOLS, *files])
    if peer:
        twelve = list(json.loads(ours.result).values())[:12]
        np.testing.assert_allclose(twelve, json.loads(peer.result.splitlines()[-1]), atol=1e-6)
    yield Row(f"`score`, {images:,} images with 100 detections each", ours, peer, "pycocotools")
