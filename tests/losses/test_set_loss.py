import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax

from jaxvision import UserError, losses

rng = np.random.default_rng(0)
LOGITS = np.float32(2 * rng.normal(size=(6, 12, 4)))
BOXES, TARGETS = (np.float32(rng.uniform(0.1, 0.6, (6, 12, 4))) for _ in range(2))
# From no object to one for every query, with the padding anywhere.
LABELS = np.array([rng.permutation(12) < n for n in (0, 1, 3, 7, 11, 12)])
LABELS = np.where(LABELS, rng.integers(0, 3, (6, 12)), -1)


def giou(a, b):
    lows, highs = (np.array([x[:2] + sign * x[2:] / 2 for x in (a, b)]) for sign in (-1, 1))
    shared = np.maximum(highs.min(0) - lows.max(0), 0).prod()
    union, hull = a[2:].prod() + b[2:].prod() - shared, (highs.max(0) - lows.min(0)).prod()
    return shared / union - (hull - union) / hull


def plain(logits, boxes, labels, targets, ignore):
    log_p, labels, targets = log_softmax(logits, -1), labels[labels >= 0], targets[labels >= 0]
    l1 = 5 * np.abs(targets[:, None] - boxes).sum(-1)
    overlap = np.reshape([2 * (1 - giou(a, b)) for a in targets for b in boxes], l1.shape)
    rows, queries = linear_sum_assignment(l1 + overlap - np.exp(log_p[:, labels].T))
    wanted, weights = np.full(len(boxes), -1), np.where(ignore, 0, 0.1)
    wanted[queries], weights[queries] = labels, 1
    classes = -np.average(log_p[np.arange(len(boxes)), wanted], weights=weights)
    return queries, [classes, l1[rows, queries].sum(), overlap[rows, queries].sum()]


def test_the_pairs_and_the_loss_equal_a_plain_loop_on_scipys_matching():
    arrays, ignore = (LOGITS, BOXES, LABELS, TARGETS), rng.random((6, 12)) < 0.3
    matches, terms = np.array(losses.match_sets(*arrays)), losses.set_loss(*arrays, ignore)
    assert (matches[LABELS < 0] == -1).all()
    for index, example in enumerate(zip(*arrays, ignore, strict=True)):
        queries, expected = plain(*example)
        assert matches[index][LABELS[index] >= 0].tolist() == queries.tolist()
        np.testing.assert_allclose(np.array(terms)[:, index], expected, rtol=1e-5)


def test_a_diverged_network_or_a_wrong_label_gives_nan_and_no_endless_search():
    ignore = np.zeros((6, 12), bool)
    assert np.isnan(losses.set_loss(LOGITS, BOXES * np.nan, LABELS, TARGETS, ignore).box[1:]).all()
    assert np.isnan(losses.set_loss(LOGITS, BOXES, LABELS * 0 + 3, TARGETS, ignore).classes).all()


def test_more_objects_than_queries_are_refused():
    with pytest.raises(UserError, match="12 objects cannot each have one of 5 queries"):
        losses.set_loss(LOGITS[:, :5], BOXES[:, :5], LABELS, TARGETS)
