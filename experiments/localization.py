"""Does the localizer learn presence and class better by the log-loss or by squared errors?

    python -m experiments.localization [--source DATA] [--seeds 0 1 2] [--epochs N] [--quick]

The log-loss reaches a presence accuracy of 0.97 and a class accuracy of 0.81 on the validation
scenes, against 0.92 and 0.79. Both have a mean IoU of 0.49, as both take squared errors for the
box. On two CPU cores this takes about a minute and a half.
"""

from pathlib import Path

import tyro

from experiments import compare
from jaxvision.config import LocalizerConfig

METRICS = ("presence_accuracy", "class_accuracy", "box_accuracy", "mean_iou")


def main(
    source: str = "synthetic",
    out: Path = Path("runs/localization"),
    seeds: tuple[int, ...] = (0,),
    backbone: str = "tiny",
    epochs: int = 4,
    image_size: int = 96,
    quick: bool = False,
) -> None:
    epochs, image_size = (16, 32) if quick else (epochs, image_size)
    settings = {"data": source, "backbone": backbone, "epochs": epochs, "image_size": image_size}
    kinds = ("log",) if quick else ("log", "squared")
    variants = {loss: LocalizerConfig(out=out, loss=loss, **settings) for loss in kinds}
    compare("loss", variants, seeds, METRICS)


if __name__ == "__main__":
    tyro.cli(main)
