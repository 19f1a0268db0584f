"""Deciding from the objects' pixels, and never from their names, whether flips keep the classes.

A flip that turns left arrows into right ones ruins a run, and a flip left out costs little. So
images are mirrored only where a nearest-neighbour test shows that to be safe.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jaxvision.data.boxes import Dataset, Example, areas_of, cut

_PER_CLASS, _PER_IMAGE, _MOST_OBJECTS, _SIDE = 32, 4, 512, 16
_ONE_HANDED = 0.85
"""Chance is 0.5 for the share of a class that is nearer to its own kind than to their mirrors."""
_TOLD_APART = 0.8
"""Chance is 0.5 for the share of two classes' mirrored objects that are nearest to their own."""


def _sample(dataset: Dataset) -> dict[Example, list[int]]:
    """Picks some objects of each class, from many images."""
    quota = np.clip(_MOST_OBJECTS // len(dataset.classes), 4, _PER_CLASS)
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
    distances = (queries**2).sum(1)[:, None] + (known**2).sum(1) - 2 * queries @ known.T
    np.fill_diagonal(distances, np.inf)
    return np.stack([distances[:, labels == x].min(axis=1) for x in range(labels.max() + 1)], 1)


def mirroring_is_safe(dataset: Dataset) -> bool:
    """Tells whether mirrored objects look like their own class, and unlike every other."""
    sample = _sample(dataset)
    if not sample:
        return False
    with ThreadPoolExecutor() as pool:
        crops = np.concatenate(list(pool.map(_crops, sample, sample.values())))
    labels = np.concatenate([example.labels[objects] for example, objects in sample.items()])
    has_peers = np.bincount(labels)[labels] > 1  # A class's only object has no neighbour.
    if not has_peers.any():
        return len(labels) == 1
    crops, labels = crops[has_peers], np.unique(labels[has_peers], return_inverse=True)[1]
    upright, own = _features(crops), (np.arange(len(labels)), labels)
    plain = _nearest_by_class(upright, upright, labels)
    mirrored = _nearest_by_class(_features(crops[:, :, ::-1]), upright, labels)
    mean_by_class = np.eye(labels.max() + 1)[labels].T / np.bincount(labels)[:, None]
    one_handed = mean_by_class @ (plain[own] + 1e-4 < 0.9 * mirrored[own])
    told_apart = mean_by_class @ (mirrored[own][:, None] < mirrored)
    pairs = (told_apart + told_apart.T)[np.triu_indices(len(told_apart), 1)] / 2
    return bool((one_handed < _ONE_HANDED).all() and (pairs > _TOLD_APART).all())


def choose_flip(config: Any, train: Dataset) -> bool:
    return config.flip and (config.always_flip or mirroring_is_safe(train))
