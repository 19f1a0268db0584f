"""How the grid's size, the number of anchors and the assignment change what YOLO learns.

    python -m experiments.anchors [--source DATA] [--epochs N] [--quick]

Each row changes one thing in the first. "No place" is the share of training objects that find
no free anchor.

On two CPU cores it takes about four minutes. docs/performance.md has the table to expect.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import tyro

import jaxvision
from jaxvision import data, ops, training
from jaxvision.config.detection import YoloConfig
from jaxvision.data.batches import stack
from jaxvision.detection.yolo.objective import ASSIGNMENTS
from jaxvision.detection.yolo.plan import YoloPlan
from jaxvision.run import Run

BASE = {"strides": (16,), "anchors": 2}
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "coarse-grid": {"strides": (32,)},
    "fine-grid": {"strides": (8,)},
    "1-anchor": {"anchors": 1},
    "5-anchors": {"anchors": 5},
    "textbook-assignment": {"assignment": "textbook"},
    "textbook-assignment-and-loss": {"assignment": "textbook", "loss": "textbook"},
}


def share_without_place(plan: YoloPlan, dataset: data.Dataset) -> float:
    examples = data.Canvases(dataset[:500], plan.image_size)
    images, boxes, labels, _ = stack(list(examples))
    owners = ASSIGNMENTS[plan.assignment](plan.build_model().grid(images), boxes, labels)
    return float(ops.count_unplaced(owners, labels).sum() / np.sum(labels >= 0))


def main(
    source: str = "synthetic",
    out: Path | None = None,
    epochs: int = 2,
    image_size: int = 192,
    quick: bool = False,
) -> None:
    out = out or Path("runs", time.strftime("anchors-%Y%m%d-%H%M%S"))
    names = list(VARIANTS)[-1:] if quick else list(VARIANTS)
    length = (
        {"epochs": 1, "image_size": 64} if quick else {"epochs": epochs, "image_size": image_size}
    )
    train, _ = data.Splits(source).for_training()
    rows = ["| variant | cells | anchors | no place | AP | AP50 |", "|---|---|---|---|---|---|"]
    for name in names:
        settings = BASE | VARIANTS[name] | length
        jaxvision.train(YoloConfig(data=source, out=out / name, backbone="tiny", **settings))
        plan, best = Run.open(out / name).read_plan(YoloPlan), training.best_figures(out / name)
        cells = " x ".join(str(side // plan.strides[0]) for side in plan.image_size[::-1])
        rows.append(
            f"| {name} | {cells} | {len(plan.anchors[0])} | {share_without_place(plan, train):.1%} "
            f"| {best['ap']:.3f} | {best['ap50']:.3f} |"
        )
    print("\n".join(rows))


if __name__ == "__main__":
    tyro.cli(main)
