"""Ultralytics' YOLO11n, from random weights and kept offline."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.peers.fitting import DEVICE
from benchmarks.peers.voc import Labelled, coco_scores, read_splits

_SETTINGS_FOLDER = tempfile.TemporaryDirectory()
_THREADS = min(8, os.cpu_count())


def open_model(name: str | Path = "yolo11n.yaml") -> Any:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = _SETTINGS_FOLDER.name
    os.environ.setdefault("OMP_NUM_THREADS", str(_THREADS))  # Its import would set this to 1.
    import ultralytics.data.utils
    import ultralytics.engine.trainer

    # These two would download a font and weights.
    ultralytics.data.utils.check_font = lambda *_: None
    ultralytics.engine.trainer.check_amp = lambda *_: DEVICE == "cuda"
    model = ultralytics.YOLO(name)
    for event in ("on_train_start", "on_predict_start"):  # Its default leaves one core idle.
        model.add_callback(event, lambda _: torch.set_num_threads(_THREADS))
    return model


def _label_lines(example: Labelled, classes: list[str]) -> str:
    boxes = np.clip(example.boxes / np.tile(Image.open(example.path).size, 2), 0, 1)
    return "\n".join(
        f"{classes.index(name)} {(x + u) / 2} {(y + v) / 2} {u - x} {v - y}"
        for (x, y, u, v), name in zip(boxes, example.names, strict=True)
    )


def _write_data(train: list[Labelled], classes: list[str], folder: Path) -> str:
    """It insists on a validation split, which here decides nothing."""
    for split, examples in {"train": train, "val": train[:8]}.items():
        images, labels = (folder / kind / split for kind in ("images", "labels"))
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for example in examples:
            shutil.copyfile(example.path, images / example.path.name)
            (labels / f"{example.path.stem}.txt").write_text(_label_lines(example, classes))
    places = {"path": str(folder), "train": "images/train", "val": "images/val"}
    (folder / "data.yaml").write_text(json.dumps(places | {"names": classes}))
    return str(folder / "data.yaml")


def score(root: Path, seconds: float, size: int) -> dict[str, float]:
    (train, test, classes), model = read_splits(root), open_model()
    settings = {"plots": False, "pretrained": False, "cache": "ram", "val": False, "patience": 0}
    with tempfile.TemporaryDirectory() as work:
        data, began = _write_data(train, classes, Path(work)), time.time()
        model.train(data=data, imgsz=size, time=seconds / 3600, project=work, name="a", **settings)
        effort = {"epochs": model.trainer.epoch + 1, "train_seconds": time.time() - began}
        last = open_model(Path(work, "a/weights/last.pt"))
    results = (last.predict(str(one.path), imgsz=size, conf=0.001, verbose=False) for one in test)
    found = (result.boxes.cpu() for (result,) in results)
    return coco_scores(test, classes, ((x.xyxy, x.conf, x.cls) for x in found)) | effort
