"""Metrics for images of one object: whether it is present, and how near its keypoints are."""

import numpy as np

FAILURE = 0.1
"""A normalised error above this counts as a failure."""


def point_errors(found: np.ndarray, true: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Divides each keypoint's error by its instance's length. A true point of NaN gives NaN.

    >>> point_errors(np.array([[[3, 4]]]), np.zeros((1, 1, 2)), np.array([10])).tolist()
    [[0.5]]
    """
    return np.linalg.norm(found - true, axis=-1) / lengths[:, None]


def landmark_scores(errors: np.ndarray) -> dict[str, float]:
    """Summarises `point_errors` as the normalised mean error (NME), failure rate and AUC.

    `auc` is the area under the cumulative distribution of the instances' errors, up to `FAILURE`.

    >>> landmark_scores(np.array([[0.05, np.nan], [0.45, 0.45]]))
    {'nme': 0.25, 'failure_rate': 0.5, 'auc': 0.25}
    """
    each = np.nanmean(errors, axis=1)
    return {
        "nme": float(each.mean()),
        "failure_rate": float((each > FAILURE).mean()),
        "auc": float(np.maximum(1 - each / FAILURE, 0).mean()),
    }


def presence_accuracy(objects: np.ndarray, backgrounds: np.ndarray, threshold: float) -> float:
    """Gives the share of images, from their scores, that `threshold` classifies correctly."""
    return float(np.concatenate([objects > threshold, backgrounds <= threshold]).mean())


def presence_threshold(objects: np.ndarray, backgrounds: np.ndarray) -> float:
    """Finds the score threshold that best separates objects from backgrounds.

    Of those whose errors are within a standard deviation of the fewest, the nearest to 0.5 wins.

    >>> presence_threshold(np.array([1, 0.5, 0.25]), np.array([0, 0.125]))
    0.1875
    """
    scores = np.unique(np.concatenate([objects, backgrounds, [0, 1]]))
    candidates = np.append((scores[1:] + scores[:-1]) / 2, [0.5])
    missed, refused = (np.sort(x).searchsorted(candidates, "right") for x in (objects, backgrounds))
    errors = missed + len(backgrounds) - refused
    good = candidates[errors <= errors.min() + np.sqrt(errors.min())]
    return float(good[np.abs(good - 0.5).argmin()])
