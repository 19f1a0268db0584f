"""Experiments, each a script. Those that compare configs share `compare`."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

import jaxvision
from jaxvision import training
from jaxvision.config import TrainConfig


def compare(
    what: str, variants: Mapping[str, TrainConfig], seeds: Sequence[int], metrics: Sequence[str]
) -> None:
    """Trains each variant with each seed, and prints a table of the mean validation metrics."""
    rows = [f"| {what} | steps | {' | '.join(metrics)} |", "|---" * (2 + len(metrics)) + "|"]
    for name, config in variants.items():
        runs = [config.out / f"{name}-{seed}" for seed in seeds]
        for seed, run in zip(seeds, runs, strict=True):
            jaxvision.train(dataclasses.replace(config, out=run, seed=seed))
        steps = np.mean([training.read_log(run)[-1]["step"] for run in runs])
        best = np.array(
            [[training.best_figures(run)[metric] for metric in metrics] for run in runs]
        )
        cells = [f"{x.mean():.3f}" + f" ± {x.std():.3f}" * (len(x) > 1) for x in best.T]
        rows.append(f"| {name} | {steps:.0f} | {' | '.join(cells)} |")
    print("\n".join(rows))
