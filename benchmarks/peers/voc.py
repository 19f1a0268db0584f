"""A VOC data set as the detectors take it, and their scores by pycocotools."""

import contextlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Labelled(NamedTuple):
    path: Path
    boxes: np.ndarray
    names: list[str]


def _read_objects(path: Path) -> tuple[np.ndarray, list[str]]:
    objects = ElementTree.parse(path).findall("object")
    corners = [[float(one.findtext(f"bndbox/{key}")) for key in _CORNERS] for one in objects]
    boxes = np.reshape(corners, (-1, 4))
    real = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    return boxes[real], [objects[index].findtext("name") for index in real]


def read_splits(root: Path) -> tuple[list[Labelled], list[Labelled], list[str]]:
    """The training and test sets, and the classes."""
    labels, images = ({p.stem: p for p in root.rglob(f"*.{kind}")} for kind in ("xml", "jpg"))
    stems = (next(root.rglob(f"{split}.txt")).read_text().split() for split in ("train", "test"))
    train, test = ([Labelled(images[s], *_read_objects(labels[s])) for s in part] for part in stems)
    return train, test, sorted({name for example in train for name in example.names})


def _annotation(image: int, box: Any, label: Any) -> dict[str, Any]:
    x, y, right, bottom = map(float, box)
    width, height = right - x, bottom - y
    place = {"bbox": [x, y, width, height], "area": width * height}
    return {"image_id": image, "category_id": int(label), "iscrowd": 0, **place}


def _truth(test: list[Labelled], classes: list[str]) -> COCO:
    objects = [
        _annotation(image, box, classes.index(name))
        for image, example in enumerate(test)
        for box, name in zip(example.boxes, example.names, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": id} for id in range(len(test))],
        "categories": [{"id": id} for id in range(len(classes))],
        "annotations": [one | {"id": id} for id, one in enumerate(objects, start=1)],
    }
    truth.createIndex()
    return truth


def coco_scores(test: list[Labelled], classes: list[str], found: Iterable) -> dict[str, float]:
    """`found` has each image's boxes, scores and labels."""
    results = [
        _annotation(image, box, label) | {"score": float(score)}
        for image, columns in enumerate(found)
        for box, score, label in zip(*columns, strict=True)
    ]
    if not results:  # pycocotools fails on these.
        return {"ap": 0, "ap50": 0}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = _truth(test, classes)
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return {"ap": evaluation.stats[0], "ap50": evaluation.stats[1]}
