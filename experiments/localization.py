"""The localizer's two losses, for the same number of steps.

    python -m experiments.localization [--source DATA] [--backbone NAME] [--epochs N] [--quick]

Both have squared errors for the box. For presence and class, one has the log-loss and the other
squared errors too. The scores are those of the validation images, since they choose a default.

On two CPU cores it takes about a minute and a half. The log-loss reaches a presence accuracy of
0.97 and a class accuracy of 0.81, against 0.92 and 0.79. Both have a mean IoU of 0.49.
"""

from pathlib import Path

import tyro

import jaxvision
from jaxvision import training
from jaxvision.config.backbones import BackboneName
from jaxvision.config.detection import LocalizerConfig

FIGURES = ("presence_accuracy", "class_accuracy", "box_accuracy", "mean_iou")


def main(
    source: str = "synthetic",
    out: Path = Path("runs/localization"),
    backbone: BackboneName = "tiny",
    epochs: int = 4,
    image_size: int = 96,
    quick: bool = False,
) -> None:
    epochs, image_size = (8, 32) if quick else (epochs, image_size)
    settings = {"data": source, "backbone": backbone, "epochs": epochs, "image_size": image_size}
    rows = [f"| loss | {' | '.join(FIGURES)} |", "|---" * 5 + "|"]
    for loss in ("log",) if quick else ("log", "squared"):
        jaxvision.train(LocalizerConfig(out=out / loss, loss=loss, **settings))
        best = training.best_figures(out / loss)
        rows.append(f"| {loss} | " + " | ".join(f"{best[name]:.3f}" for name in FIGURES) + " |")
    print("\n".join(rows))


if __name__ == "__main__":
    tyro.cli(main)
