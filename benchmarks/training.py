"""Training through the command: the wait for its first step, and the time that an image takes."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.generated import QUICK, SCRATCH, Trained, scenes, trained
from benchmarks.predictors import describe_yolo, sizes_of
from benchmarks.timing import JAXVISION, Row, Timing, time_process, with_cache_in
from jaxvision import data
from jaxvision.run import Run
from jaxvision.training.first_steps import has_record
from jaxvision.training.logs import read_log


def training_step(run: Path) -> tuple[float, float]:
    """Gives the images a second and the share of the time spent waiting, once compiled."""
    _, *rows = (row for row in read_log(run) if row["split"] == "train")
    assert rows, f"{run} ended before a step was logged without its compilation"
    speeds, waits = ([row[name] for row in rows] for name in ("images_per_second", "input_wait"))
    return statistics.median(speeds), statistics.mean(waits)


def training_row(work: str, run: Trained, peer: Timing | None = None, peer_name: str = "") -> Row:
    """Gives the seconds that an image takes. Compiling is what the first logged steps took more."""
    first = next(row for row in read_log(run.folder) if row["split"] == "train")
    images = first["step"] * Run.open(run.folder).settings["batch_size"]
    speed, _ = training_step(run.folder)
    compiling = images / first["images_per_second"] - images / speed
    ours = Timing(1 / speed, compiling, peak_bytes=run.process.peak_bytes)
    return Row(f"{work}, for each image", ours, peer, peer_name)


def yolo() -> Iterator[Row]:
    from benchmarks.torch_networks import time_yolo11n_training

    plan = sizes_of((run := trained("yolo")).folder)
    yield training_row(
        f"training {describe_yolo(plan)}", run, time_yolo11n_training(plan), "YOLO11n"
    )


def detr() -> Iterator[Row]:
    yield training_row("training `detr` at 320 pixels, on stored features", trained("detr"))


def faces() -> Iterator[Row]:
    from benchmarks.torch_networks import time_triplet_training

    plan = sizes_of((run := trained("faces")).folder)
    peer = time_triplet_training(plan.image_size, Run.open(run.folder).settings["batch_size"])
    work = f"training `faces` on `{plan.backbone}` at {plan.image_size} pixels"
    yield training_row(work, run, peer, "pytorch-metric-learning on ResNet-18")


def _time_first_step(source: Path, *options: object) -> Timing:
    """Starts `train yolo` with an empty cache, and ends it once it has recorded its first step."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    command = [*JAXVISION, "train", "yolo", "--data", source, "--out", folder / "run", *options]
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), env=with_cache_in(folder / "cache")) as process:
        while not has_record(folder / "run"):
            assert process.poll() is None, "`train` ended before its first step"
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        process.kill()
    return Timing(seconds, result=sizes_of(folder / "run"))


def _time_first_step_of_yolo11n(source: Path, size: int, batch_size: int) -> Timing:
    from benchmarks.peers.yolo import write_data

    labels = write_data(data.load(source), Path(tempfile.mkdtemp(dir=SCRATCH)))
    command = [sys.executable, "-m", "benchmarks.peers.yolo11n", "first-step"]
    return time_process([*command, labels, size, batch_size])


def first_step(count: int, quick: bool) -> Iterator[Row]:
    source = scenes(16 if quick else count)
    ours = _time_first_step(source, *(QUICK if quick else ()))
    sizes = max(ours.result.image_size), ours.result.batch_size
    peer = None if quick else _time_first_step_of_yolo11n(source, *sizes)
    work = f"`train yolo` on {len(data.load(source)):,} images, to its first step, first use"
    yield Row(work, ours, peer, "YOLO11n")
