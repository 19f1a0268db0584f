"""Times jaxvision beside its peers, and prints a table: `python -m benchmarks [NAME...]`.

A benchmark is a function that yields rows. Where both sides compute the same, it checks that.
"""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import metadata
from typing import Literal

import jax
import tyro

from benchmarks import commands, faces, functions, predictors, scoring, style_transfer, training
from benchmarks.timing import (
    COLUMNS,
    Row,
    Skipped,
    cells_of,
    describe_machine,
    print_header,
    print_row,
)

type Benchmark = Callable[..., Iterator[Row]]
_WITH_A_QUICK_FORM: dict[str, Benchmark] = {
    "iou": functions.iou,
    "nms": functions.nms,
    "roi-align": functions.roi_align,
    "triplets": functions.triplets,
    "score": scoring.score,
    "first-step": partial(training.first_step, 300),
    "predict": commands.predict,
}
BENCHMARKS: dict[str, Benchmark] = {
    "yolo": predictors.yolo,
    "tiles": predictors.tiles,
    "detr": predictors.detr,
    "faster-rcnn": predictors.faster_rcnn,
    "fast-rcnn": predictors.fast_rcnn,
    "sliding-window": predictors.sliding_window,
    "localizer": partial(predictors.beside_resnet, "localizer", image_size=192),
    "landmarks": partial(predictors.beside_resnet, "landmarks", data="synthetic", image_size=64),
    "sface": faces.sface,
    "identify": faces.identify,
    "style": predictors.style,
    **{name: partial(rows, quick=False) for name, rows in _WITH_A_QUICK_FORM.items()},
    "predict-folder": commands.predict_folder,
    "evaluate": commands.evaluate,
    "faces-group": faces.group_command,
    "faces-compare": faces.compare_command,
    "stylize": style_transfer.stylize,
    "first-step-large": partial(training.first_step, 3000, quick=False),
    "train-yolo": training.yolo,
    "train-detr": training.detr,
    "train-faces": training.faces,
}
QUICK = {name: partial(rows, quick=True) for name, rows in _WITH_A_QUICK_FORM.items()}
_LIBRARIES = ("jax", "torch", "torchvision", "transformers", "ultralytics")


def _versions() -> Iterator[str]:
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            yield f"{name} {metadata.version(name)}"


def _forget_compiled_code() -> None:
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    jax.config.update("jax_enable_compilation_cache", False)


def _print_rows(name: str, benchmark: Benchmark) -> bool:
    """Prints a benchmark's rows as they come, and tells whether it ended without a failure."""
    began = time.monotonic()
    try:
        for row in benchmark():
            print_row(name, *cells_of(row))
    except Skipped as reason:
        print(f"{name} is skipped: {reason}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
        return False
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return True


def main(names: tuple[Literal[*BENCHMARKS], ...] = (), /, quick: bool = False) -> None:
    """Prints the table to standard output. A benchmark that fails does not stop the others.

    Args:
        names: By default, all.
        quick: Takes tiny sizes, and only the benchmarks that then need no peer and no download.
    """
    table = QUICK if quick else BENCHMARKS
    if lacking := set(names) - set(table):
        sys.exit(f"These have no quick form: {', '.join(lacking)}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Commands and peers share a GPU.
    if not quick:
        _forget_compiled_code()
    print(f"Measured on {describe_machine()}, with {', '.join(_versions())}.\n")
    print_header("name", *COLUMNS)
    if failed := [name for name in names or table if not _print_rows(name, table[name])]:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    tyro.cli(main)
