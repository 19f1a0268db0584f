"""How do the grid, the number of anchors and the assignment change what YOLO learns?

    python -m experiments.anchors [--source DATA] [--seeds 0 1 2] [--epochs N] [--quick]

A finer grid gains most, and one anchor a cell loses some objects. docs/performance.md has the
table, which takes about four minutes on two CPU cores. Each row changes one thing in the first.
"""

from pathlib import Path
from typing import Any

import tyro

from experiments import compare
from jaxvision.config import YoloConfig

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "coarse-grid": {"strides": (32,)},
    "fine-grid": {"strides": (8,)},
    "1-anchor": {"anchors": 1},
    "5-anchors": {"anchors": 5},
    "textbook-assignment": {"assignment": "textbook"},
    "textbook-assignment-and-loss": {"assignment": "textbook", "loss": "textbook"},
}


def main(
    source: str = "synthetic",
    out: Path = Path("runs/anchors"),
    seeds: tuple[int, ...] = (0,),
    epochs: int = 2,
    image_size: int = 192,
    quick: bool = False,
) -> None:
    base = {"data": source, "out": out, "backbone": "tiny", "strides": (16,), "anchors": 2}
    base |= {"epochs": epochs, "image_size": 64 if quick else image_size}
    names = list(VARIANTS)[-1:] if quick else list(VARIANTS)
    variants = {name: YoloConfig(**base | VARIANTS[name]) for name in names}
    compare("variant", variants, seeds, ("ap", "ap50"))


if __name__ == "__main__":
    tyro.cli(main)
