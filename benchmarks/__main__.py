"""Every suite that needs no data, beside its peers: `python -m benchmarks [SUITE...] [--quick]`."""

import importlib

import tyro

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
)


def main(suites: tuple[str, ...] = SUITES, /, quick: bool = False) -> None:
    """--quick takes tiny sizes and needs no peer."""
    for name in suites:
        print(f"\n### {name}\n")
        print_rows(importlib.import_module(f"benchmarks.{name}").rows(quick))


if __name__ == "__main__":
    tyro.cli(main)
