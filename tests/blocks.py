"""Coloured blocks on a plain ground, which a detector learns in a hundred small steps."""

import numpy as np

from jaxvision import data

COLOURS = {"red": (230, 30, 30), "blue": (30, 30, 230), "white": (250, 250, 250)}


def blocks(count, classes=("red", "blue"), seed=0):
    rng = np.random.default_rng(seed)
    images = (rng.integers(30, size=(count, 64, 64, 3)) + np.array([70, 120, 70])).astype(np.uint8)
    sizes, labels = rng.integers(18, 34, (count, 2)), np.arange(count) % len(classes)
    corners = rng.integers(0, 64 - sizes)
    boxes = np.hstack([corners, corners + sizes])
    for image, (left, top, right, bottom), label in zip(images, boxes, labels, strict=True):
        image[top:bottom, left:right] = COLOURS[classes[label]]
    return data.from_arrays(images, boxes[:, None], labels[:, None], classes=list(classes))
