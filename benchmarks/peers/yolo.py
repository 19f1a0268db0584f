"""YOLO11n, trained from random weights."""

import json
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.peers.boxes import coco_scores, objects_of, read_splits
from benchmarks.peers.yolo11n import TRAINING, open_model
from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.writers import write_labels


def _without_crowds(example: Example) -> Example:
    boxes, labels = objects_of(example)
    kept = {name: getattr(example, name) for name in ("id", "origin", "locate", "size")}
    return Example.of(boxes=boxes, labels=labels, **kept)


def write_data(train: Dataset, folder: Path) -> str:
    """Writes YOLO labels. Ultralytics insists on a validation split, which decides nothing here."""
    train = train.subset(map(_without_crowds, train))
    for split, examples in {"train": train, "val": train[:8]}.items():
        write_labels(examples, folder / split, "yolo")
    places = {"path": str(folder), "train": "train/images", "val": "val/images"}
    (folder / "data.yaml").write_text(json.dumps(places | {"names": train.classes}))
    return str(folder / "data.yaml")


def score(source: Path, seconds: float, size: int) -> dict[str, float]:
    (train, test), model = read_splits(source), open_model()
    with tempfile.TemporaryDirectory() as work:
        data, began = write_data(train, Path(work)), time.time()
        model.train(data=data, imgsz=size, time=seconds / 3600, cache="ram", patience=0, **TRAINING)
        effort = {"epochs": model.trainer.epoch + 1, "train_seconds": time.time() - began}
    last = open_model(model.trainer.last)
    results = (last.predict(Image.fromarray(x.image), imgsz=size, conf=0.001) for x in test)
    found = (result.boxes.cpu() for (result,) in results)
    return coco_scores(test, ((x.xyxy, x.conf, x.cls) for x in found)) | effort
