"""`predict` as a whole process, beside Ultralytics' YOLO11n, and `evaluate`."""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.generated import QUICK, SCRATCH, jpeg, photographs, scenes, trained
from benchmarks.predictors import sizes_of
from benchmarks.timing import JAXVISION, Row, Timing, time_command, time_process


@cache
def _save_yolo11n(run: Path) -> Path:
    from benchmarks.torch_networks import untrained_yolo11n

    untrained_yolo11n(sizes_of(run)).save(path := SCRATCH / "yolo11n.pt")
    return path


def _time_yolo11n(run: Path, images: Path) -> Timing:
    command = [sys.executable, "-m", "benchmarks.peers.yolo11n", "predict", _save_yolo11n(run)]
    return time_process([*command, images, max(sizes_of(run).image_size)])


def predict(quick: bool) -> Iterator[Row]:
    run, folder = trained("yolo", *(QUICK if quick else ())).folder, tempfile.mkdtemp(dir=SCRATCH)
    command = [*JAXVISION, "predict", run, jpeg(0), "--score-threshold", 0, "--json"]
    first, second = (time_process(command, cache=folder) for _ in range(2))
    assert json.loads(first.result)[0]["detections"], "it found nothing to compare"
    assert first.result == second.result, "the second use found other objects"
    peer = None if quick else _time_yolo11n(run, jpeg(0))
    yield Row("`predict` with `yolo`, one photograph, first use", first, peer, "YOLO11n")
    yield Row("`predict` with `yolo`, one photograph, second use", second, peer, "YOLO11n")


def predict_folder() -> Iterator[Row]:
    """The larger folder finds the code that the smaller has compiled."""
    run, folder = trained("yolo").folder, Path(tempfile.mkdtemp(dir=SCRATCH))
    for count, measure in ((30, time_command), (300, time_process)):
        ours = measure([*JAXVISION, "predict", run, photographs(count)], cache=folder)
        work = f"`predict` with `yolo`, {count} photographs of mixed sizes, second use"
        yield Row(work, ours, _time_yolo11n(run, photographs(count)), "YOLO11n")


def evaluate() -> Iterator[Row]:
    command = [
        *JAXVISION,
        "evaluate",
        trained("yolo").folder,
        "--data",
        scenes(),
        "--split",
        "train",
    ]
    yield Row(
        "`evaluate` with `yolo`, 64 images, with its report, second use", time_command(command)
    )
