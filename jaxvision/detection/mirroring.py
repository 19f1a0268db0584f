"""Deciding from the objects' pixels and places, and never their names, whether flips keep classes.

A flip that turns left arrows into right ones ruins a run. So images are mirrored unless a
nearest-neighbour test on crops, or the side on which look-alike classes lie, shows such harm.
"""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jaxvision.data.boxes import Dataset, Example, areas_of, cut

_FEWEST_PER_CLASS, _PER_CLASS, _PER_IMAGE, _OBJECTS, _SIDE = 12, 32, 4, 512, 16
_PLACED_IMAGES, _PLACED_PER_IMAGE = 1000, 100
_FALSE_ALARMS = 0.1
"""How often chance may pass for evidence in one kind of test. Flips left out cost little."""
_ONE_HANDED, _ONE_SIDED = 0.85, 0.75
"""The shares of a class that must face one way, or lie on one side. Chance is 0.5."""
_VISIBLE = 0.06
"""The least asymmetry that counts. Half a pixel's shift gives up to 0.04, and an arrow 0.3."""
_GUESSED, _TOLD_APART = 2 / 3, 0.9
"""Shares of two classes' mirrored objects that are nearest to their own class. Chance is 0.5."""


def _sample(dataset: Dataset) -> dict[Example, list[int]]:
    """Picks some objects of each class, from many images."""
    quota = np.clip(_OBJECTS // len(dataset.classes), _FEWEST_PER_CLASS, _PER_CLASS)
    rng, chosen, taken = np.random.default_rng(0), {}, Counter[int]()
    for example in map(dataset.__getitem__, rng.permutation(len(dataset)).tolist()):
        inside = np.clip(example.boxes, 0, example.size[::-1] * 2)
        usable, objects = (areas_of(inside) >= 4) & ~example.crowd, list[int]()
        for label in np.unique(example.labels[usable]).tolist():
            own = np.flatnonzero(usable & (example.labels == label))
            picked = rng.permutation(own)[: min(_PER_IMAGE, quota - taken[label])].tolist()
            objects, taken[label] = objects + picked, taken[label] + len(picked)
        if objects:
            chosen[example] = objects
    return chosen


def _crops(example: Example, objects: list[int]) -> list[np.ndarray]:
    boxes = example.boxes[objects]
    margins = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * [-0.1, -0.1, 0.1, 0.1]
    return cut(example, boxes + margins, (_SIDE, _SIDE))


def _features(crops: np.ndarray) -> np.ndarray:
    """Describes each crop by where its edges are, whatever their contrast, and by its colour."""
    pixels = crops.astype(np.float32) / 255
    edges = np.sqrt(np.square(np.gradient(pixels, axis=(1, 2))).sum(axis=(0, -1)))
    edges = (
        edges.reshape(-1, _SIDE // 2, 2, _SIDE // 2, 2).mean(axis=(2, 4)).reshape(len(crops), -1)
    )
    edges /= np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1e-6)
    return np.hstack([edges, pixels[:, 4:-4, 4:-4].mean(axis=(1, 2))])


def _nearest_by_class(queries: np.ndarray, known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Gives each query's distance to the nearest other object of each class, in columns."""
    columns, lengths = [], (queries**2).sum(1, keepdims=True)
    for own in (np.flatnonzero(labels == label) for label in range(labels.max() + 1)):
        distances = lengths + (known[own] ** 2).sum(1) - 2 * queries @ known[own].T
        distances[own, np.arange(len(own))] = np.inf
        columns.append(distances.min(axis=1))
    return np.stack(columns, axis=1)


def _sum_by_class(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.stack([rows[labels == label].sum(axis=0) for label in range(labels.max() + 1)])


def _beyond_chance(wins: np.ndarray, losses: np.ndarray, tests: int) -> np.ndarray:
    """Marks where a fair coin would seldom win so often in any of so many tests."""
    from scipy.special import bdtr  # Slow to import.

    return bdtr(losses, wins + losses, 0.5) * tests < _FALSE_ALARMS


def _faces_one_way(changes: np.ndarray, prefers_upright: np.ndarray, labels: np.ndarray) -> bool:
    """Tells whether one class, or most objects, always face the same way, as letters do.

    `changes` is what a mirror does to the features. A class's asymmetry is the mean product of
    two different objects' changes, which is near 0 if they face either way.
    """
    counts, wins = np.bincount(labels), _sum_by_class(prefers_upright, labels)
    products = _sum_by_class(changes, labels) ** 2 - _sum_by_class(changes**2, labels)
    asymmetry = products.sum(axis=1) / (counts * (counts - 1))
    suspect = (asymmetry > _VISIBLE) & (wins >= _ONE_HANDED * counts)
    proven = suspect & _beyond_chance(wins, counts - wins, len(counts))
    return bool(proven.any() or suspect[labels].mean() > 1 / 3)


def _told_apart(
    plain: np.ndarray, mirrored: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives how well each pair of classes is told apart mirrored, and if upright is better."""
    before, after = (x[np.arange(len(x)), labels][:, None] < x for x in (plain, mirrored))
    sums = (_sum_by_class(x, labels) for x in (after, before & ~after, after & ~before))
    right, lost, gained = (x + x.T for x in sums)
    counts = np.bincount(labels)
    pairs = len(counts) * (len(counts) - 1) // 2
    return right / (counts[:, None] + counts), _beyond_chance(lost, gained, pairs)


def _sides_in(example: Example) -> tuple[np.ndarray, np.ndarray]:
    """Gives an image's classes, and whether each lies mostly right (1) or left (-1) of the others.

    Objects are compared with the nearest of each class, and in a last column with the midline.
    """
    boxes, labels = example.boxes[~example.crowd], example.labels[~example.crowd]
    classes, labels = np.unique(labels, return_inverse=True)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    some = slice(None, None, 1 + len(labels) // _PLACED_PER_IMAGE)
    offsets = centres[some, None] - centres
    distances, rows = (offsets**2).sum(axis=2), np.arange(len(offsets))
    nearest = (np.where(labels == x, distances, np.inf).argmin(axis=1) for x in range(len(classes)))
    columns = [*(offsets[rows, x, 0] for x in nearest), centres[some, 0] - example.size[1] / 2]
    return classes, np.sign(np.eye(len(classes))[labels[some]].T @ np.sign(columns).T)


def _differ_by_side(examples: Iterable[Example], num_classes: int) -> np.ndarray:
    """Marks the pairs of classes that keep to opposite sides of anything, or of each other."""
    votes = np.zeros((2, num_classes, num_classes + 1), int)  # An image has one vote on each pair.
    for classes, sides in (_sides_in(x) for x in examples if not x.crowd.all()):
        votes[:, classes[:, None], np.append(classes, [-1])] += [sides < 0, sides > 0]
    total = votes.sum(axis=0)
    proven = _beyond_chance(votes, total - votes, int(np.count_nonzero(total)))
    left, right = proven & (votes >= _ONE_SIDED * total)
    return (left.astype(np.float32) @ right.T > 0) | left[:, :-1]


def _crops_with_peers(sample: dict[Example, list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Gives the crops and their labels. A class's only object has no neighbour, and is left out."""
    with ThreadPoolExecutor() as pool:
        crops = np.concatenate(list(pool.map(_crops, sample, sample.values())))
    labels = np.concatenate([example.labels[objects] for example, objects in sample.items()])
    has_peers = np.bincount(labels)[labels] > 1
    return crops[has_peers], labels[has_peers]


def mirroring_is_safe(dataset: Dataset) -> bool:
    """Tells whether there is no sign that a mirror changes an object's class."""
    if not (sample := _sample(dataset)):
        return False
    crops, labels = _crops_with_peers(sample)
    if not len(labels):
        return sum(map(len, sample.values())) == 1
    classes, labels = np.unique(labels, return_inverse=True)
    upright, flipped = _features(crops), _features(crops[:, :, ::-1])
    plain, mirrored = (_nearest_by_class(x, upright, labels) for x in (upright, flipped))
    own = np.arange(len(labels)), labels
    if _faces_one_way(flipped - upright, plain[own] + 1e-4 < 0.9 * mirrored[own], labels):
        return False
    if len(classes) == 1:
        return True
    told_apart, confused = _told_apart(plain, mirrored, labels)
    placed = {*sample, *dataset[:: 1 + len(dataset) // _PLACED_IMAGES]}
    by_side = _differ_by_side(placed, len(dataset.classes))[np.ix_(classes, classes)]
    harmed = (confused | by_side) & (told_apart < _TOLD_APART)
    # Where the features tell no two classes apart, their silence proves nothing.
    return bool(told_apart.max() > _GUESSED and not harmed.any())


def choose_flip(config: Any, train: Dataset) -> bool:
    return config.flip and (config.always_flip or mirroring_is_safe(train))
