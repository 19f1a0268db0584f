"""Random, semi-hard and hardest triplets, the pair classifier and ArcFace, at equal time.

    python -m experiments.triplet_mining [--source DATA] [--seconds S] [--quick]

Only the loss changes. The scores are those of the validation people, since they choose a default.

On LFWcrop with --seconds 44 and two CPU cores, each loss gets about 120 steps. The AUCs are then
0.76 (random), 0.82 (semi-hard), 0.76 (hardest), 0.80 (pair classifier) and 0.78 (ArcFace, which
starts slowly, as it must first learn its centres).
"""

from pathlib import Path

import tyro

import jaxvision
from jaxvision import training
from jaxvision.config.faces import FacesConfig, LossName
from jaxvision.run import Run
from jaxvision.training.logs import read_log


def table_row(loss: str, run: Path) -> str:
    best = training.best_figures(run)
    last = [row for row in read_log(run) if row["split"] == "train"][-1]
    return (
        f"| {loss} | {Run.open(run).steps} | {best['auc']:.3f} | {best['true_accept_rate']:.3f} "
        f"| {last['active_triplets']:.1%} |"
    )


def main(
    source: str = "synthetic",
    out: Path = Path("runs/triplet-mining"),
    seconds: float = 40,
    losses: tuple[LossName, ...] = ("random", "semi_hard", "hard", "pairs", "arcface"),
    quick: bool = False,
) -> None:
    length = {"epochs": 1, "image_size": 32, "batch_size": 32} if quick else {"seconds": seconds}
    rows = ["| loss | steps | AUC | true accepts at 1% | active triplets |", "|---" * 5 + "|"]
    for loss in losses[-1:] if quick else losses:
        jaxvision.train(FacesConfig(data=source, out=out / loss, loss=loss, **length))
        rows.append(table_row(loss, out / loss))
    print("\n".join(rows))


if __name__ == "__main__":
    tyro.cli(main)
