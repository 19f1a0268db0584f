"""pytorch-metric-learning's semi-hard triplets, for LFWcrop's faces and Omniglot's characters."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from pytorch_metric_learning import losses, miners
from torch import Tensor, nn

from benchmarks.peers.fitting import DEVICE, RNG, fit, resnet18
from benchmarks.peers.images import as_batch, jitter, read_zip

_PEOPLE, _EACH, _MARGIN = 32, 4, 0.2


def triplet_loss(embeddings: Tensor) -> Tensor:
    """For a batch in which each person has four rows in turn."""
    labels = torch.arange(len(embeddings), device=DEVICE) // _EACH
    triplets = miners.TripletMarginMiner(_MARGIN, type_of_triplets="semihard")(embeddings, labels)
    return losses.TripletMarginLoss(_MARGIN)(embeddings, labels, triplets)


def _sampler(images: Tensor, labels: np.ndarray) -> Callable[[], Tensor]:
    everyone = (np.flatnonzero(labels == label) for label in np.unique(labels))
    groups = [group for group in everyone if len(group) > 1]

    def sample() -> Tensor:
        chosen = (groups[i] for i in RNG.choice(len(groups), _PEOPLE, replace=False))
        return images[np.hstack([RNG.choice(g, _EACH, replace=len(g) < _EACH) for g in chosen])]

    return sample


@torch.no_grad()
def _embed(network: nn.Module, images: Iterable[np.ndarray]) -> np.ndarray:
    embeddings = torch.cat([network(part) for part in as_batch(images).split(256)])
    return nn.functional.normalize(embeddings).cpu().numpy()


def _rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()[1:]]


def _shaken_faces(images: Tensor) -> Tensor:
    mirrored = torch.rand(len(images), 1, 1, 1, device=DEVICE) < 0.5
    return jitter(torch.where(mirrored, images.flip(-1), images), 0.1)[0]


def _pair_scores(distances: np.ndarray, same: np.ndarray) -> dict[str, float]:
    """Each of ten folds takes its threshold from the other nine."""
    right = (distances[:, None] >= distances) == same
    folds, hits = np.arange(len(same)) % 10, 0
    for rest in folds != np.arange(10)[:, None]:
        hits += right[rest][right[rest][:, rest].sum(axis=1).argmax(), ~rest].sum()
    auc = (distances[same][:, None] < distances[~same]).mean()
    return {"accuracy": hits / len(same), "auc": auc}


def _verify(network: nn.Module, images: dict, pairs: list[list[str]]) -> dict[str, float]:
    """A row is a name and two numbers, or two names each with its number."""
    sides = [(p[0], p[1]) for p in pairs], [(p[0 if len(p) == 3 else 2], p[-1]) for p in pairs]
    a, b = (_embed(network, (images[f"{x}/{x}_{int(n):04}.jpg"] for x, n in s)) for s in sides)
    return _pair_scores(((a - b) ** 2).sum(axis=1), np.array([len(p) == 3 for p in pairs]))


def score_faces(root: Path, seconds: float) -> dict[str, float]:
    images, network = read_zip(root / "faces.zip"), resnet18(128)
    people = {row[0] for row in _rows(root / "peopleDevTrain.txt")}
    train = {name: person for name in images if (person := name.split("/")[0]) in people}
    sample = _sampler(as_batch(images[name] for name in train), np.array(list(train.values())))
    steps = fit(network, lambda: triplet_loss(network(_shaken_faces(sample()))), seconds, 1e-3)
    return _verify(network, images, _rows(root / "pairsDevTest.txt")) | {"steps": steps}


def _four_layers() -> nn.Module:
    layers = []
    for inputs in (1, 64, 64, 64):
        convolution = nn.Conv2d(inputs, 64, 3, padding=1)
        layers += [convolution, nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten()).to(DEVICE, memory_format=torch.channels_last)


def _one_shot_hits(network: nn.Module, path: Path) -> Iterator[bool]:
    images = read_zip(path, "L", 32)
    with zipfile.ZipFile(path) as archive:
        keys = [archive.read(n) for n in archive.namelist() if n.endswith("class_labels.txt")]
    for key in keys:
        columns = zip(*map(str.split, key.decode().splitlines()), strict=True)
        queries, answers = (_embed(network, map(images.get, names)) for names in columns)
        yield from (queries @ answers.T).argmax(axis=1) == np.arange(len(queries))


def score_omniglot(root: Path, seconds: float) -> dict[str, float]:
    """Each quarter turn of a character is a class of its own."""
    images, network = read_zip(root / "images_background_small1.zip", "L", 32), _four_layers()
    upright = as_batch(images.values())
    _, labels = np.unique([name.rpartition("/")[0] for name in images], return_inverse=True)
    turned = torch.cat([upright.rot90(turns, (2, 3)) for turns in range(4)])
    sample = _sampler(turned, np.hstack([4 * labels + turns for turns in range(4)]))
    steps = fit(network, lambda: triplet_loss(network(jitter(sample(), 0.2)[0])), seconds, 3e-3)
    accuracy = np.mean(list(_one_shot_hits(network, root / "all_runs.zip")))
    return {"one_shot_accuracy": accuracy, "steps": steps}
