"""`jaxvision score` beside pycocotools, each as a whole process, on generated detections."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.labels import CLASSES, Labels, generate, random_boxes, write_coco
from benchmarks.timing import JAXVISION, Row, time_command, time_once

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


def write_detections(labels: Labels, count: int, folder: Path) -> Path:
    """Half lie near an object and have its class, and the nearer they lie the more they score."""
    rng = np.random.default_rng(1)
    near, error = np.sort(rng.integers(len(labels.image), size=count)), rng.random((count, 1))
    true, is_false = labels.boxes[near], rng.random(count) < 0.5
    moved = true + rng.uniform(-0.3, 0.3, (count, 4)) * error * np.tile(true[:, 2:], 2)
    columns = {
        "image_id": labels.image[near],
        "category_id": np.where(is_false, rng.integers(CLASSES, size=count), labels.classes[near]),
        "bbox": np.where(is_false[:, None], random_boxes(rng, count), moved).round(2),
        "score": (rng.random(count) * (1 - error[:, 0]) / (1 + is_false)).round(5),
    }
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    results = [dict(zip(columns, row, strict=True)) for row in values]
    (folder / "results.json").write_bytes(msgspec.json.encode(results))
    return folder / "results.json"


def compare(images: int, folder: Path, quick: bool) -> Row:
    labels, detections = generate(images, 7 * images), 100 * images
    files = write_coco(labels, folder), write_detections(labels, detections, folder)
    command = [*JAXVISION, "score", *files, "--json"]
    ours, peer = (time_once if quick else time_command)(command), None
    figures = list(json.loads(ours.result).values())[:12]
    if not quick:
        peer = time_once([sys.executable, "-c", PYCOCOTOOLS, *files])
        np.testing.assert_allclose(figures, json.loads(peer.result.splitlines()[-1]), atol=1e-6)
    return Row(f"`score`, {images:,} images, {detections:,} detections", ours, peer, "pycocotools")


def rows(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for images in (10,) if quick else (100, 5_000):
            yield compare(images, Path(folder), quick)
