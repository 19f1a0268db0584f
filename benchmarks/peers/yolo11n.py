"""Ultralytics' YOLO11n, with random weights and kept offline, and two commands to time.

python -m benchmarks.peers.yolo11n predict WEIGHTS IMAGES SIZE
python -m benchmarks.peers.yolo11n first-step DATA.yaml SIZE BATCH
"""

import os
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import torch

_FOLDER = tempfile.TemporaryDirectory()
# As `backend.usable_cores`, whose import of JAX would add to the peer's time.
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_THREADS = min(8, _CORES)
TRAINING = {"plots": False, "pretrained": False, "val": False, "project": _FOLDER.name}


def open_model(name: str | Path = "yolo11n.yaml") -> Any:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = _FOLDER.name
    os.environ.setdefault("OMP_NUM_THREADS", str(_THREADS))  # Its import would set this to 1.
    import ultralytics.data.utils
    import ultralytics.engine.trainer

    # These two would download a font and weights.
    ultralytics.data.utils.check_font = lambda *_: None
    ultralytics.engine.trainer.check_amp = lambda *_: torch.cuda.is_available()
    model = ultralytics.YOLO(name)
    for event in ("on_train_start", "on_predict_start"):  # Its default leaves one core idle.
        model.add_callback(event, lambda _: torch.set_num_threads(_THREADS))
    return model


def predict(weights: str, images: str, size: str) -> None:
    deque(open_model(weights).predict(images, imgsz=int(size), stream=True), maxlen=0)


def _leave_at_once(_: Any) -> None:
    """Ends the process without unloading PyTorch, as ours is killed at its first step."""
    _FOLDER.cleanup()
    os._exit(0)


def first_step(data: str, size: str, batch: str) -> None:
    model = open_model()
    model.add_callback("on_train_batch_end", _leave_at_once)
    model.train(data=data, imgsz=int(size), batch=int(batch), **TRAINING)


if __name__ == "__main__":  # A parser of arguments would add to the peer's time.
    {"predict": predict, "first-step": first_step}[sys.argv[1]](*sys.argv[2:])
