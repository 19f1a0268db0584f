"""Does a CIoU box loss beat YOLO's own GIoU? Copy this file to vary one part of a real recipe.

    python -m experiments.box_loss [--source DATA] [--seeds 0 1 2] [--epochs N] [--quick]

On the generated scenes, over those three seeds, CIoU has a validation mAP of 0.760 and GIoU 0.748.
Their deviations are 0.010 and 0.007, so it is a small gain at best.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import tyro
from jaxtyping import Array

import jaxvision
from jaxvision import losses, ops
from jaxvision.config import YoloConfig


def with_ciou(outputs: Array, targets: Array, ignore: Array, *, kind: str) -> losses.YoloTerms:
    """Works as `losses.yolo_loss`, with another box term."""
    boxes = [ops.convert_boxes(x[..., [1, 2, 4, 3]], "cxcywh", "xyxy") for x in (outputs, targets)]
    box = jnp.where(targets[..., 0] > 0, 2 * losses.iou_loss(*boxes, kind="ciou"), 0)
    return losses.yolo_loss(outputs, targets, ignore, kind=kind)._replace(box=box.sum(axis=-1))


# For another part, give `backbone=`, or use `dataclasses.replace(recipe, optimizer=...)`.
VARIANTS = {
    "giou": lambda config: jaxvision.recipe(config),
    "ciou": lambda config: jaxvision.recipe(config, loss=with_ciou),
}


def main(
    source: str = "synthetic",
    out: Path = Path("runs/box-loss"),
    seeds: tuple[int, ...] = (0,),
    epochs: int = 2,
    quick: bool = False,
) -> None:
    settings = {"data": source, "backbone": "tiny", "epochs": epochs}
    settings |= {"image_size": 64 if quick else 192}
    rows = ["| box loss | mAP | deviation | AP50 |", "|---|---|---|---|"]
    for name, make_recipe in VARIANTS.items():
        scores = []
        for seed in seeds:
            run = out / f"{name}-{seed}"
            jaxvision.train(make_recipe(YoloConfig(out=run, seed=seed, **settings)))
            scores.append(jaxvision.evaluate(run, split="val"))
        ap, ap50 = ([score[metric] for score in scores] for metric in ("ap", "ap50"))
        rows.append(f"| {name} | {np.mean(ap):.3f} | {np.std(ap):.3f} | {np.mean(ap50):.3f} |")
    print("\n".join(rows))


if __name__ == "__main__":
    tyro.cli(main)
