"""Tests, trains and times jaxvision on a GPU in under 9 minutes, and writes one table.

python -m benchmarks.check_gpu [CHECK...] [--data FOLDER] [--out check-gpu.md] [--quick]

Each check runs in a process of its own, so that a crash or a hang costs only its rows. Nothing is
downloaded: a check takes published weights if they are in the cache, and says so if they are not.
"""

import dataclasses
import importlib.util
import itertools
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import jax
import psutil
import tyro
from huggingface_hub import try_to_load_from_cache

import jaxvision
from benchmarks import functions, predictors, style_transfer
from benchmarks.generated import QUICK, SCRATCH, jpeg, photograph, tiny_run, trained
from benchmarks.timing import Row, duration, print_row
from benchmarks.training import training_row, training_step
from jaxvision import UserError, backend, cli, models, tasks
from jaxvision.config import YoloConfig
from jaxvision.config.backbones import DETR_WEIGHTS
from jaxvision.config.style import StylizeConfig
from jaxvision.models.vgg import vgg_file

_SECONDS_TO_VERIFY, _SECONDS_IN_ALL = 220, 520
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "YOLO_OFFLINE": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The checks and PyTorch share the GPU.
}
_NO_WEIGHTS = "skipped: its weights are not in the cache"
Cells = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Options:
    checks: Annotated[tuple[str, ...], tyro.conf.Positional] = ()
    """By default, all."""
    data: str = "synthetic"
    """Labelled boxes, on which YOLO trains for 60 s."""
    out: Path = Path("check-gpu.md")
    quick: bool = False
    """Takes tiny sizes and by default only four checks, and accepts a CPU."""


def _has_peer(*modules: str) -> bool:
    return all(map(importlib.util.find_spec, ("torch", *modules)))


def _cells(row: Row) -> Cells:
    work, ours, peer, name = row
    if not peer:
        return work, duration(ours.seconds)
    ratio = f"{peer.seconds / ours.seconds:.1f}x"
    return work, duration(ours.seconds), f"{name}: {duration(peer.seconds)}", ratio


def _is_at_hand(find_weights: Callable[[], object]) -> bool:
    with suppress(UserError):
        return bool(find_weights())
    return False


def _backbone(options: Options) -> str:
    """Gives the first of the usual backbones whose weights are at hand."""
    for name in () if options.quick else ("mobilenetv3", "resnet18"):
        if _is_at_hand(partial(models.pretrained_weights, name)):
            return name
    return "tiny"


def device(options: Options) -> Iterator[Cells]:
    assert options.quick or not backend.on_cpu(), "JAX sees no GPU, so these are a CPU's rows"
    yield "device", " ".join(backend.describe_devices().splitlines())


def tests(*selection: str, options: Options) -> Iterator[Cells]:
    platform = {"JAXVISION_TEST_DEVICE": "cpu" if backend.on_cpu() else "cuda"}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", *selection]
    ended = subprocess.run(command, env=os.environ | platform, stdout=subprocess.PIPE, text=True)
    print(ended.stdout, file=sys.stderr)
    assert ended.returncode == 0, ended.stdout.splitlines()[-1]
    yield f"`pytest {' '.join(selection)}`", ended.stdout.splitlines()[-1]


def train_and_restore(task: str, options: Options) -> Iterator[Cells]:
    config = cli.parse([*tiny_run(task, SCRATCH), "--out", str(SCRATCH / "run")])
    config = dataclasses.replace(config, batch_size=math.lcm(config.batch_size, jax.device_count()))
    jaxvision.train(dataclasses.replace(config, epochs=1) if options.quick else config)
    jaxvision.load(config.out)(photograph(0))
    scores = jaxvision.evaluate(config.out)
    name = next(name for name, value in scores.items() if isinstance(value, float))
    yield f"`{task}` trains, restores and predicts", f"{name} {scores[name]:.3f}"


def ops(options: Options) -> Iterator[Cells]:
    (count, keep), peer = (50, 30) if options.quick else (4000, 300), _has_peer("torchvision")
    yield _cells(functions.compare_iou(count, peer))
    for images, classes in ((1, 1), (32, 80)):
        yield _cells(
            functions.compare_nms(functions.crowded, images, 2 * count, keep, classes, peer)
        )
    count, peer = 32 if options.quick else 1024, _has_peer("pytorch_metric_learning")
    yield _cells(functions.compare_triplets(count, peer))


def yolo_speed(options: Options) -> Iterator[Cells]:
    sizes = ("--backbone", name := _backbone(options), "--frozen-stages", 0)
    sizes += ("--image-size", 640, "--batch-size", 32, "--epochs", 50)
    run, step, predictor = trained("yolo", *(QUICK if options.quick else sizes)), None, None
    yield f"`yolo` on `{name}`, training", f"{training_step(run.folder)[0]:,.0f} images a second"
    if _has_peer("ultralytics"):
        from benchmarks import torch_networks as peers

        plan = predictors.sizes_of(run.folder)
        step, predictor = peers.time_yolo11n_training(plan), peers.yolo11n_predictor(plan)
    yield _cells(training_row("`yolo` training", run, step, "YOLO11n"))
    ours = jaxvision.load(run.folder)
    for count in (1, 2 if options.quick else 64):
        yield _cells(predictors.predictor_row("`yolo`", ours, count, predictor, "YOLO11n"))


def yolo_score(options: Options) -> Iterator[Cells]:
    name, sizes = (
        _backbone(options),
        {"seconds": 20, "image_size": 32} if options.quick else {"seconds": 60},
    )
    jaxvision.train(YoloConfig(data=options.data, out=SCRATCH / "run", backbone=name, **sizes))
    scores = jaxvision.evaluate(SCRATCH / "run")
    work = f"`yolo` on `{name}`, {sizes['seconds']} s on {Path(options.data).name}"
    yield work, f"{scores['split']} AP {scores['ap']:.3f}"


def stylize(options: Options) -> Iterator[Cells]:
    if _is_at_hand(partial(vgg_file, StylizeConfig.backbone)):
        pair, size = (str(jpeg(0)), str(jpeg(1))), 32 if options.quick else 512
        yield _cells(style_transfer.compare(pair, size, _has_peer("torchvision")))
    else:
        yield "`stylize`", _NO_WEIGHTS


def _is_detr_cached_for_the_peer() -> bool:
    """Tells whether `transformers` can load DETR offline. We download only the weights."""
    files = DETR_WEIGHTS.file, "config.json", "preprocessor_config.json"
    return all(isinstance(try_to_load_from_cache(DETR_WEIGHTS.repository, x), str) for x in files)


def detr_speed(options: Options) -> Iterator[Cells]:
    if _is_at_hand(partial(models.pretrained_weights, "resnet50-coco")):
        counts = (1,) if options.quick else (1, 16)
        with_peer = _has_peer("transformers", "timm") and _is_detr_cached_for_the_peer()
        yield from map(_cells, predictors.detr(counts, with_peer))
    else:
        yield "`detr-resnet50`", _NO_WEIGHTS


Check = Callable[..., Iterator[Cells]]
VERIFYING: dict[str, Check] = {
    "device": device,
    "test-ops": partial(tests, "tests/ops", "tests/losses"),
    "test-bfloat16": partial(tests, "tests/test_accelerator.py", "-k", "yolo or faces or style"),
    **{task: partial(train_and_restore, task) for task in tasks.TASKS},
}
_SECONDS_KEPT_FOR = {ops: 30, yolo_speed: 80, yolo_score: 85, stylize: 65, detr_speed: 40}
TIMING: dict[str, Check] = {check.__name__: check for check in _SECONDS_KEPT_FOR}
_QUICK_CHECKS = ("device", "yolo", "ops", "yolo_speed")


def _stop(process: subprocess.Popen) -> None:
    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def _environment(check: str) -> dict[str, str]:
    """The tasks train on all GPUs. The tests have small batches, and the peers use one GPU."""
    first = {"CUDA_VISIBLE_DEVICES": os.getenv("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    return os.environ | _ENVIRONMENT | ({} if check in ("device", *tasks.TASKS) else first)


def run_check(name: str, options: Options, deadline: float) -> list[Cells]:
    """Gives the rows that a check printed, and one more if it failed or ran out of time."""
    code = "import sys; from benchmarks.check_gpu import inside; inside(*sys.argv[1:])"
    command = [sys.executable, "-c", code, name, options.data, "quick" * options.quick]
    pipes: dict = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=_environment(name), **pipes) as process:
        try:
            printed, said = process.communicate(timeout=max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            _stop(process)
            printed, said = process.communicate()[0], "it ran out of time"
    rows = [tuple(json.loads(line)) for line in printed.splitlines() if line.startswith('["')]
    if process.returncode:
        print(f"{name}: {said}", file=sys.stderr)
        rows.append((name, f"FAILED: {(said.strip() or 'it crashed').splitlines()[-1][:200]}"))
    return rows


def inside(name: str, data: str, quick: str) -> None:
    for cells in (VERIFYING | TIMING)[name](options=Options(data=data, quick=bool(quick))):
        print(json.dumps(cells), flush=True)


def _rows(options: Options) -> Iterator[Cells]:
    """Verifies several things at once. Timings run alone, and none may take all that is left."""
    began = time.monotonic()
    names = options.checks or (_QUICK_CHECKS if options.quick else (*VERIFYING, *TIMING))
    verify = partial(run_check, options=options, deadline=began + _SECONDS_TO_VERIFY)
    with ThreadPoolExecutor(min(max(backend.usable_cores() // 2, 1), 8)) as pool:
        for rows in pool.map(verify, [name for name in names if name not in TIMING]):
            yield from rows
    timed = [name for name in names if name in TIMING]
    for index, name in enumerate(timed):
        kept = sum(_SECONDS_KEPT_FOR[TIMING[later]] for later in timed[index + 1 :])
        yield from run_check(name, options, began + _SECONDS_IN_ALL - kept)


def main(options: Options) -> None:
    if unknown := set(options.checks) - {*VERIFYING, *TIMING}:
        sys.exit(f"There is no check {unknown.pop()}, only {', '.join(VERIFYING | TIMING)}.")
    header, failed = [("check", "result", "peer", "ratio"), ("---",) * 4], False
    with options.out.open("w") as table:
        for cells in itertools.chain(header, _rows(options)):
            for file in (sys.stdout, table):
                print_row(*(*(cell.replace("|", "/") for cell in cells), "", "")[:4], file=file)
            failed |= cells[1].startswith("FAILED")
    sys.exit(failed)


if __name__ == "__main__":
    main(tyro.cli(Options))
