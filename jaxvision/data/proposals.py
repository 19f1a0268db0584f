"""Selective search (Uijlings et al., 2013): boxes around regions that merge by similarity."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from jaxvision.config.pretrained import cache_folder
from jaxvision.data.io.ledger import drafted
from jaxvision.data.letterbox import Letterbox

type Search = Callable[[np.ndarray], np.ndarray]


def _ranked(boxes: np.ndarray) -> np.ndarray:
    """Sorts proposals into an order of their own, as OpenCV's changes from call to call.

    Selective search ranks a region by its place from the top of the hierarchy times a random
    number. OpenCV does not tell that place, so the place by area stands in for it.
    """
    boxes = np.unique(boxes, axis=0)
    boxes = boxes[np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(axis=1), kind="stable")]
    # RandomState, because NumPy promises that its stream never changes.
    rank = np.arange(1, len(boxes) + 1) * np.random.RandomState(0).random_sample(len(boxes))
    return boxes[rank.argsort()]


def selective_search(image: np.ndarray) -> np.ndarray:
    """Proposes `xyxy` boxes `[n, 4]` for a uint8 RGB image, repeatably and the likeliest first."""
    import cv2  # Slow to import.

    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(np.ascontiguousarray(image[..., ::-1]))
    search.switchToSelectiveSearchFast()
    corners, sizes = np.hsplit(np.array(search.process(), np.float32).reshape(-1, 4), 2)
    return _ranked(np.hstack([corners, corners + sizes]))


def _cache_file(image: np.ndarray) -> Path:
    import cv2

    digest = hashlib.sha256(f"{cv2.__version__}{image.shape}".encode() + image.tobytes())
    return cache_folder() / "proposals" / f"{digest.hexdigest()}.npy"


def cached_selective_search(image: np.ndarray) -> np.ndarray:
    """Keeps each result in the user's cache folder, under a hash of the pixels, if it can."""
    path = _cache_file(image)
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    boxes = selective_search(image)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with drafted(path) as draft:
            np.save(draft, boxes)
    return boxes


def propose_on_canvas(
    canvas: np.ndarray, letterbox: Letterbox, count: int, search: Search = selective_search
) -> np.ndarray:
    """Returns the first `count` proposals in the canvas's pixels, padded with flat boxes."""
    (top, left), (height, width) = letterbox.corner, letterbox.scaled
    boxes = search(canvas[top : top + height, left : left + width])[:count]
    return np.pad(boxes + np.array([left, top] * 2, np.float32), ((0, count - len(boxes)), (0, 0)))
