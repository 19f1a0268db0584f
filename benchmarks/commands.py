"""Commands as whole processes, at their second use. `compile` is what the first use took more.

`import` is in `detectors`, which has the weights for it.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.generated import LARGE, QUICK, RESNET, SCRATCH, jpeg, photographs, scenes, trained
from benchmarks.timing import JAXVISION, Row, Timing, time_command, time_once
from jaxvision.tasks import TASKS

_STYLE_PEER = Path(__file__).parent / "peers" / "style.py"


def _row(work: str, *arguments: object) -> Row:
    return Row(work, time_command([*JAXVISION, *arguments]))


def _first_use(work: str, *arguments: object) -> Row:
    return Row(f"{work}, first use", time_once([*JAXVISION, *arguments]))


def task_rows(task: str, *options: object) -> Iterator[Row]:
    run, (seconds, peak_bytes, _) = trained(task, *options)
    yield Row(f"`train {task}`, about 30 steps, first use", Timing(0, seconds, None, peak_bytes))
    yield _first_use(f"`evaluate` {task}", "evaluate", run)


def detector_rows(run: Path) -> Iterator[Row]:
    yield _row("`inspect`, 64 images", "inspect", scenes())
    yield _row("`score`", "score", scenes(), run / "evaluation/val/results.json")
    yield _row("`predict`, one photograph", "predict", run, jpeg(0))
    yield _row("`predict`, one of 24 megapixels", "predict", run, jpeg(0, LARGE))
    drawing = ("predict", run, photographs(100), "--out", SCRATCH / "drawn")
    yield _row("`predict --out`, 100 of mixed sizes", *drawing)
    for format in ("stablehlo", "onnx"):
        yield _first_use(f"`export --format {format}`", "export", run, "--format", format)


def face_rows(run: Path) -> Iterator[Row]:
    gallery = SCRATCH / "gallery.db"
    yield _row("`faces enroll`", "faces", "enroll", run, gallery, "first", jpeg(0))
    yield _row("`faces verify`", "faces", "verify", run, gallery, "first", jpeg(0))
    yield _row("`faces identify`", "faces", "identify", run, gallery, jpeg(0))
    yield _first_use("`faces list`", "faces", "list", gallery)
    yield _first_use("`faces remove`", "faces", "remove", gallery, "first")
    yield _first_use("`faces calibrate`", "faces", "calibrate", run)


def stylize_row(size: int, steps: int) -> Row:
    """The two take different steps. `benchmarks.style_transfer` compares their images."""
    arguments = jpeg(0), jpeg(1), "--size", size, "--steps", steps, "--out", SCRATCH / "styled.png"
    ours = time_command([*JAXVISION, "stylize", *arguments])
    peer = time_once([sys.executable, _STYLE_PEER, *arguments])
    return Row(f"`stylize`, {steps} steps at {size} pixels", ours, peer, "PyTorch, L-BFGS")


def rows(quick: bool) -> Iterator[Row]:
    yield _row("`--help`", "--help")
    if quick:
        yield from task_rows("yolo", *QUICK)
        return
    yield _row("`completion`", "completion", "bash")
    for task in TASKS:
        yield from task_rows(task, *(RESNET if task == "yolo" else ()))
    yield from detector_rows(trained("yolo", *RESNET).folder)
    yield from face_rows(trained("faces").folder)
    yield stylize_row(256, 10)
