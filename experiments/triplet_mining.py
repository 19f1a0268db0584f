"""Which face loss learns most in the same time: triplets, the pair classifier or ArcFace?

    python -m experiments.triplet_mining [--source DATA] [--seeds 0 1 2] [--seconds S] [--quick]

In under a minute on two CPU cores semi-hard triplets lead, since ArcFace must first learn its
centres. docs/performance.md has the table for LFWcrop's validation people.
"""

from pathlib import Path

import tyro

from experiments import compare
from jaxvision.config import FacesConfig


def main(
    source: str = "synthetic",
    out: Path = Path("runs/triplet-mining"),
    seeds: tuple[int, ...] = (0,),
    seconds: float = 40,
    losses: tuple[str, ...] = ("random", "semi_hard", "hard", "pairs", "arcface"),
    quick: bool = False,
) -> None:
    length = {"epochs": 1, "image_size": 32, "batch_size": 32} if quick else {"seconds": seconds}
    chosen = losses[-1:] if quick else losses
    variants = {loss: FacesConfig(data=source, out=out, loss=loss, **length) for loss in chosen}
    compare("loss", variants, seeds, ("auc", "true_accept_rate"))


if __name__ == "__main__":
    tyro.cli(main)
