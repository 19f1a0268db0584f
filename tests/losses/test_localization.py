import math

import jax
import numpy as np
import pytest

from jaxvision import UserError, losses

NAN = float("nan")
LOG3 = math.log(3)  # The logit of 3/4.


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("log", [-math.log(0.75) + 0.1 + math.log(4), math.log(4)]), ("squared", [1.2875, 0.5625])],
)
def test_only_pc_counts_where_there_is_no_object(kind, expected):
    outputs = np.float32([[LOG3, 0.5, 0.5, 0.3, 0.6, LOG3, 0]] * 2)
    targets = np.float32([[1, 0.5, 0.4, 0.3, 0.4, 0, 1], [0, *[NAN] * 6]])
    each, pull = jax.vjp(
        lambda rows: losses.localization_loss(rows, targets, kind=kind, box_weight=2), outputs
    )
    (gradient,) = pull(np.ones(2, np.float32))
    np.testing.assert_allclose(each, expected, rtol=1e-5)
    assert np.asarray(gradient != 0).tolist() == [[1, 0, 1, 0, 1, 1, 1], [1, 0, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("log", [2.5 - math.log(0.75), math.log(4), -math.log(0.75)]),
        ("squared", [12.5625, 0.5625, 0.0625]),
    ],
)
def test_only_labelled_points_of_a_present_subject_count(kind, expected):
    outputs = np.float32([[LOG3, 4, 6, 9, 9, 7, 7]] * 3)
    targets = np.float32([[1, 1, 2, NAN, NAN, 7, 7], [0, 1, 2, 3, 4, 5, 6], [1, *[NAN] * 6]])
    labelled = np.array([[1, 0, 1], [1, 1, 1], [0, 0, 0]], bool)
    each, pull = jax.vjp(lambda r: losses.landmark_loss(r, targets, labelled, kind=kind), outputs)
    (gradient,) = pull(np.ones(3, np.float32))
    np.testing.assert_allclose(each, expected, rtol=1e-5)
    # The last point is hit exactly, where a plain square root has no finite gradient.
    assert np.asarray(gradient != 0).tolist() == [[1, 1, 1, 0, 0, 0, 0], *[[1] + [0] * 6] * 2]


def test_mistakes_are_named():
    with pytest.raises(UserError, match="odd number of values, not 4"):
        losses.landmark_loss(np.zeros(4), np.zeros(4))
    with pytest.raises(UserError, match="unknown loss 'l1'"):
        losses.localization_loss(np.zeros(6), np.zeros(6), kind="l1")
