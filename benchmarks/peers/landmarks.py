"""An ImageNet ResNet-18 that regresses five points of LFWcrop's faces, with an L1 loss."""

import csv
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peers.fitting import DEVICE, RNG, fit, resnet18
from benchmarks.peers.images import as_batch, jitter, read_zip

_MIRRORED_ORDER = [1, 0, 2, 4, 3]


def _read_split(root: Path, faces: dict, split: str) -> tuple[Tensor, Tensor]:
    """The points run from -1 to 1 across the 64 pixels."""
    table = csv.reader((root / "landmarks.csv").read_text().splitlines())
    rows = [row for row in table if row[1] == split]
    points = torch.tensor([list(map(float, row[2:])) for row in rows], device=DEVICE)
    return as_batch(faces[row[0]] for row in rows), points.view(-1, 5, 2) / 32 - 1


def _shaken(images: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    if RNG.random() < 0.5:
        images = images.flip(-1)
        points = points[:, _MIRRORED_ORDER] * torch.tensor([-1, 1], device=DEVICE)
    images, matrices = jitter(images, 0.12)
    return images, (points - matrices[:, None, :, 2]) @ matrices[:, :, :2].inverse().mT


def score(root: Path, archive: Path, seconds: float) -> dict[str, float]:
    faces, network = read_zip(archive), resnet18(10)
    (images, points), (test, truth) = (_read_split(root, faces, s) for s in ("train", "test"))

    def next_loss() -> Tensor:
        rows = RNG.choice(len(images), 64, replace=False)
        batch, targets = _shaken(images[rows], points[rows])
        return functional.l1_loss(network(batch).view(-1, 5, 2), targets)

    steps = fit(network, next_loss, seconds, 2e-3)
    with torch.no_grad():
        errors = (network(test).view(-1, 5, 2) - truth).norm(dim=-1).mean(dim=1)
    return {"nme": (errors / (truth[:, 0] - truth[:, 1]).norm(dim=-1)).mean(), "steps": steps}
