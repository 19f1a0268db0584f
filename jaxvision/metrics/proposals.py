"""How well proposals cover the objects, whatever their classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxvision import ops
from jaxvision.errors import UserError


class Coverage(NamedTuple):
    """Holds two curves, whose entry k - 1 is for the first k proposals of every image."""

    recall: np.ndarray
    mean_best_overlap: np.ndarray


def _best_overlaps(boxes: np.ndarray, proposals: np.ndarray, count: int) -> np.ndarray:
    padded = np.pad(proposals[:count], ((0, max(0, count - len(proposals))), (0, 0)))
    # One box at a time, so that only one shape compiles.
    iou = np.array([ops.aligned_iou(box, padded) for box in boxes]).reshape(-1, count)
    return np.maximum.accumulate(iou, axis=1)


def proposal_coverage(
    truth: Sequence[np.ndarray], proposals: Sequence[np.ndarray], count: int, *, iou: float = 0.5
) -> Coverage:
    """Computes the proposals' recall at `iou`, and their mean best overlap with the objects.

    `truth` and `proposals` hold each image's `xyxy` boxes, the proposals in their order.

    >>> truth, proposals = np.array([[0, 0, 10, 10]]), np.array([[0, 0, 5, 5], [0, 0, 10, 5]])
    >>> [curve.tolist() for curve in proposal_coverage([truth], [proposals], 3)]
    [[0.0, 1.0, 1.0], [0.25, 0.5, 0.5]]
    """
    if not any(map(len, truth)):
        raise UserError("there are no objects for the proposals to cover")
    pairs = zip(truth, proposals, strict=True)
    best = np.concatenate([_best_overlaps(*pair, count) for pair in pairs])
    return Coverage((best >= iou).mean(axis=0), best.mean(axis=0))
