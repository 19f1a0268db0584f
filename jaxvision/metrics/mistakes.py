"""What a detector gets wrong, and how far its mAP can be trusted.

All of it rests on COCO's matching, so it agrees with `coco_scores`.
"""

from typing import NamedTuple

import numpy as np

from jaxvision.metrics.detection import RECALLS, Found, Truth, detection_cap, overlapping_pairs

MISTAKES = ("wrong_class", "loose_box", "class_and_box", "duplicate", "background", "missed")
"""The error types of TIDE (Bolya et al. 2020)."""
WRONG_CLASS, LOOSE_BOX, CLASS_AND_BOX, DUPLICATE, BACKGROUND, MISSED = range(len(MISTAKES))
RIGHT, IGNORED = -1, -2

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_FOREGROUND, _BACKGROUND = 0.5, 0.1


class Diagnosis(NamedTuple):
    """Holds the verdict on each detection at IoU 0.5. Make it with `diagnose`."""

    truth: Truth
    found: Found
    """The detections within COCO's cap, by falling score."""
    kinds: np.ndarray
    """`RIGHT`, `IGNORED` for a detection on a crowd, or an index into `MISTAKES`."""
    targets: np.ndarray
    """The index of the object that each detection is on or near, or -1."""

    def above(self, score_threshold: float) -> "Diagnosis":
        """Leaves out the detections that a predictor with this threshold would not give."""
        kept = self.found.scores > score_threshold
        found = Found(*(column[kept] for column in self.found))
        return Diagnosis(self.truth, found, self.kinds[kept], self.targets[kept])

    def objects_without(self, *kinds: int) -> np.ndarray:
        """Marks the objects, crowds aside, on which there is no detection of these kinds."""
        marked = ~self.truth.crowd
        marked[self.targets[np.isin(self.kinds, kinds)]] = False
        return marked

    @property
    def missed(self) -> np.ndarray:
        """Marks the objects that not even a wrong class or a loose box accounts for."""
        return self.objects_without(RIGHT, WRONG_CLASS, LOOSE_BOX)


class _Pairs(NamedTuple):
    """Detections and the objects that they overlap, in the order in which COCO tries them."""

    detection: np.ndarray
    target: np.ndarray
    overlap: np.ndarray
    same_class: np.ndarray


def _ranked(truth: Truth, found: Found) -> Found:
    """Sorts detections by falling score, and keeps COCO's cap of each class in each image."""
    order = np.lexsort((-found.scores, found.labels, found.image))
    groups = ((found.image.astype(np.int64) << 31) + found.labels)[order]
    kept = order[np.arange(len(order)) - np.searchsorted(groups, groups) < detection_cap(truth)]
    kept = kept[np.lexsort((found.image[kept], -found.scores[kept]))]
    return Found(*(column[kept] for column in found))


def _pairs(truth: Truth, found: Found) -> _Pairs:
    detection, target, overlap = overlapping_pairs(truth, found, _BACKGROUND, any_class=True)
    return _Pairs(detection, target, overlap, found.labels[detection] == truth.labels[target])


def _match_greedily(pairs: _Pairs, allowed: np.ndarray, crowd: np.ndarray, n: int) -> np.ndarray:
    """Gives each of `n` detections in turn its best free object, or -1. A crowd stays free."""
    targets, taken = [-1] * n, set()
    columns = pairs.detection, pairs.target, crowd[pairs.target]
    for detection, target, is_crowd in zip(*(x[allowed].tolist() for x in columns), strict=True):
        if targets[detection] < 0 and (is_crowd or target not in taken):
            targets[detection] = target
            taken.add(target)
    return np.array(targets, int)


def _verdicts(truth: Truth, found: Found, pairs: _Pairs, iou: float) -> tuple[np.ndarray, ...]:
    """Gives COCO's kinds and targets, where every false positive counts as `BACKGROUND`."""
    allowed = pairs.same_class & (pairs.overlap >= iou)
    targets = _match_greedily(pairs, allowed, truth.crowd, len(found.scores))
    on_crowd = np.pad(truth.crowd, (0, 1))[targets]
    return np.select([on_crowd, targets >= 0], [IGNORED, RIGHT], BACKGROUND), targets


def _nearest(pairs: _Pairs, allowed: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives each detection's nearest object among the allowed pairs, or -1, and their IoU."""
    targets, overlaps = np.full(n, -1), np.zeros(n)
    which, first = np.unique(pairs.detection[allowed], return_index=True)
    targets[which], overlaps[which] = pairs.target[allowed][first], pairs.overlap[allowed][first]
    return targets, overlaps


def diagnose(truth: Truth, found: Found) -> Diagnosis:
    """Sorts the false positives into TIDE's types, by their IoU with the objects of the image.

    In this order: a loose box has 0.1 to 0.5 with its nearest object of the same class, a wrong
    class has 0.5 or more with an object of another, and a duplicate has that with one of its own.
    What is left is background, unless it has 0.1 or more with any object.
    """
    found = _ranked(truth, found)
    pairs, count = _pairs(truth, found), len(found.scores)
    verdicts, matched = _verdicts(truth, found, pairs, _FOREGROUND)
    single = ~truth.crowd[pairs.target]
    own, own_iou = _nearest(pairs, single & pairs.same_class, count)
    other, other_iou = _nearest(pairs, single & ~pairs.same_class, count)
    rules: list[tuple] = [
        (matched >= 0, verdicts, matched),
        ((own >= 0) & (own_iou < _FOREGROUND), LOOSE_BOX, own),
        (other_iou >= _FOREGROUND, WRONG_CLASS, other),
        (own >= 0, DUPLICATE, own),
        (other >= 0, CLASS_AND_BOX, other),
    ]
    cases, kinds, targets = zip(*rules, strict=True)
    return Diagnosis(
        truth, found, np.select(cases, kinds, BACKGROUND), np.select(cases, targets, -1)
    )


def _average_precision(hits: np.ndarray, misses: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Computes COCO's AP from the running counts `[true positives, samples]` of both positives."""
    precision = hits / np.maximum(hits + misses, 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    levels = np.searchsorted(RECALLS, hits / np.maximum(wanted, 1), side="right")
    return (envelope * np.diff(levels, axis=0, prepend=0)).sum(axis=0) / len(RECALLS)


def _class_ap(
    image: np.ndarray, hit: np.ndarray, wanted: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    from scipy.sparse import csr_array  # Slow to import, and training does without it.

    # Only the false positives between one true positive and the next matter, as one sum.
    places = np.cumsum(hit)[~hit], image[~hit]
    between = csr_array((np.ones(len(places[0])), places), shape=(hit.sum() + 1, len(weights)))
    hits, misses = weights[image[hit]].cumsum(axis=0), (between[:-1] @ weights).cumsum(axis=0)
    return _average_precision(hits, misses, wanted)


def _mean_ap(
    truth: Truth, found: Found, kinds: np.ndarray, wanted: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Computes the mAP for each column of `weights`, which says how often each image counts."""
    total, classes = np.zeros((2, weights.shape[1]))
    for label in np.unique(truth.labels[wanted]):
        objects = weights[truth.image[wanted & (truth.labels == label)]].sum(axis=0)
        own = (found.labels == label) & (kinds != IGNORED)
        total += _class_ap(found.image[own], kinds[own] == RIGHT, objects, weights)
        classes += objects > 0
    return np.divide(total, classes, out=np.full_like(total, np.nan), where=classes > 0)


def _mended(diagnosis: Diagnosis, kind: int) -> tuple[Found, np.ndarray, np.ndarray]:
    """Gives the detections, their kinds and the objects that count, without one type of error."""
    truth, found, kinds, targets = diagnosis
    new_kinds, labels = np.where(kinds == kind, IGNORED, kinds), found.labels.copy()
    if kind in (WRONG_CLASS, LOOSE_BOX):  # The best near miss on an unfound object becomes a hit.
        unfound = np.pad(diagnosis.objects_without(RIGHT), (0, 1))[targets]
        near = np.flatnonzero(np.isin(kinds, (WRONG_CLASS, LOOSE_BOX)) & unfound)
        best = near[np.unique(targets[near], return_index=True)[1]]
        best = best[kinds[best] == kind]
        new_kinds[best], labels[best] = RIGHT, truth.labels[targets[best]]
    wanted = ~truth.crowd & ~(diagnosis.missed & (kind == MISSED))
    return found._replace(labels=labels), new_kinds, wanted


def ap50_lost(diagnosis: Diagnosis) -> dict[str, float | None]:
    """Computes how much the mAP at IoU 0.5 would gain if each type of error alone were mended."""
    truth, found, kinds, _ = diagnosis
    if truth.crowd.all():
        return dict.fromkeys(MISTAKES)
    once = np.ones((1 + max(truth.image.max(), found.image.max(initial=0)), 1))
    now = _mean_ap(truth, found, kinds, ~truth.crowd, once)[0]
    mended = [_mean_ap(truth, *_mended(diagnosis, kind), once)[0] for kind in range(len(MISTAKES))]
    gains = np.maximum(np.nan_to_num(mended, nan=1) - now, 0)  # NaN: every object was missed.
    return dict(zip(MISTAKES, gains.tolist(), strict=True))


def count_mistakes(diagnosis: Diagnosis) -> dict[str, int]:
    """Counts the false positives of each type, and the missed objects."""
    counts = np.bincount(diagnosis.kinds[diagnosis.kinds >= 0], minlength=len(MISTAKES))
    counts[MISSED] = diagnosis.missed.sum()
    return dict(zip(MISTAKES, counts.tolist(), strict=True))


def confusion_matrix(diagnosis: Diagnosis, num_classes: int) -> np.ndarray:
    """Counts true classes, in rows, by predicted ones, with the background last in both.

    The diagonal has the true positives. The other detections take what objects are left at IoU
    0.5, whatever their class. So a row sums to a class's objects, and a column to its detections.
    """
    truth, found, kinds, targets = diagnosis
    pairs, unfound = _pairs(truth, found), diagnosis.objects_without(RIGHT)
    free = (kinds[pairs.detection] >= 0) & unfound[pairs.target] & (pairs.overlap >= _FOREGROUND)
    confused = _match_greedily(pairs, free, truth.crowd, len(kinds))
    unfound[confused[confused >= 0]] = False
    rows = np.append(truth.labels, [num_classes])[np.where(kinds == RIGHT, targets, confused)]
    matrix = np.zeros((num_classes + 1, num_classes + 1), int)
    np.add.at(matrix, (rows[kinds != IGNORED], found.labels[kinds != IGNORED]), 1)
    np.add.at(matrix[:, -1], truth.labels[unfound], 1)
    return matrix


def contradictions(diagnosis: Diagnosis) -> np.ndarray:
    """Finds the detections that confidently contradict the labels, by falling score.

    Confident is a score that three quarters of the true positives reach, if most detections with
    such a score are right. An object's label stands if a detection of a higher score confirms it.
    """
    _, found, kinds, targets = diagnosis
    if not (right := kinds == RIGHT).any():
        return np.zeros(0, int)
    confident = (found.scores >= np.quantile(found.scores[right], 0.25)) & (kinds != IGNORED)
    is_first = np.zeros(len(kinds), bool)
    is_first[np.unique(targets, return_index=True)[1]] = True
    unconfirmed = np.pad(diagnosis.objects_without(RIGHT), (0, 1))[targets]
    disputes = is_first & ((kinds == WRONG_CLASS) | ((kinds == LOOSE_BOX) & unconfirmed))
    trusted = right[confident].mean() > 0.5
    return np.flatnonzero(trusted & confident & (disputes | (kinds == BACKGROUND)))


def resampled_aps(truth: Truth, found: Found, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Computes "ap" and "ap50" for each column of `counts`, a bootstrap sample of the images.

    `counts[i, j]` says how often sample `j` holds image `i`. A sample with no objects gives NaN.
    """
    found, weights = _ranked(truth, found), counts.astype(np.float64)
    pairs = _pairs(truth, found)
    kinds = (_verdicts(truth, found, pairs, iou)[0] for iou in _IOU_THRESHOLDS)
    aps = np.array([_mean_ap(truth, found, each, ~truth.crowd, weights) for each in kinds])
    return {"ap": aps.mean(axis=0), "ap50": aps[0]}
