"""Every suite that needs no data, beside its peers: `python -m benchmarks [SUITE...] [--quick]`."""

import importlib
import os
import sys
import time
import traceback

import jax
import tyro

from benchmarks.generated import SCRATCH
from benchmarks.timing import print_rows

SUITES = (
    "boxes",
    "arrays",
    "roi_align",
    "triplets",
    "style_loss",
    "gallery",
    "readers",
    "scoring",
    "sliding_windows",
    "rcnn",
    "tasks",
    "detectors",
    "commands",
    "growth",
)


def _forget_compiled_code() -> None:
    """Commands start from an empty cache, and this process has none."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(SCRATCH / "compiled")
    jax.config.update("jax_enable_compilation_cache", False)


def main(suites: tuple[str, ...] = SUITES, /, quick: bool = False) -> None:
    """--quick takes tiny sizes and needs no peer. A suite that fails does not stop the others."""
    if not quick:
        _forget_compiled_code()
    failed = []
    for name in suites:
        print(f"\n### {name}\n")
        began = time.monotonic()
        try:
            print_rows(importlib.import_module(f"benchmarks.{name}").rows(quick))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if failed:
        sys.exit(f"These suites failed: {', '.join(failed)}")


if __name__ == "__main__":
    tyro.cli(main)
