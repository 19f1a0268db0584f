import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxvision import UserError, losses, ops
from tests import plain
from tests.plain import B, random_boxes

ONE_BOX = {
    "xyxy": [10, 20, 50, 40],
    "xywh": [10, 20, 40, 20],
    "cxcywh": [30, 30, 40, 20],
    "yxyx": [20, 10, 40, 50],
}
KINDS = ["iou", "giou", "diou", "ciou"]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(ONE_BOX, repeat=2)))
def test_conversion(source, target):
    converted = ops.convert_boxes(np.array([[ONE_BOX[source]]]), source, target)
    assert converted.dtype == np.float32
    assert converted.tolist() == [[ONE_BOX[target]]]


# Flat, equal and tiny boxes are what Hypothesis tries first.
corners = st.lists(st.floats(-4096, 4096, width=32), min_size=16, max_size=16)
four_boxes = corners.map(lambda x: np.sort(np.float32(x).reshape(4, 2, 2), axis=1).reshape(4, 4))


@given(four_boxes, st.permutations(list(ONE_BOX)))
def test_conversions_round_trip(boxes, forms):
    route = ["xyxy", *forms, "xyxy"]
    for box in boxes[:, None, None]:  # In the shape that is compiled already.
        converted = box
        for source, target in itertools.pairwise(route):
            converted = ops.convert_boxes(converted, source, target)
        np.testing.assert_allclose(converted, box, atol=2e-3)


@given(four_boxes, four_boxes)
def test_iou_of_any_boxes_is_symmetric_and_bounded(a, b):
    for other in (a, b):
        overlap = np.asarray(ops.box_iou(a, other))
        np.testing.assert_allclose(overlap, np.transpose(ops.box_iou(other, a)), atol=1e-6)
        assert ((overlap >= 0) & (overlap <= 1)).all()


def test_unknown_names_are_refused():
    with pytest.raises(UserError, match="'ltrb'"):
        ops.convert_boxes(np.array(B), "ltrb", "xyxy")
    with pytest.raises(UserError, match="'eiou'"):
        ops.aligned_iou(np.array(B), np.array(B), kind="eiou")


def test_reversed_box_has_no_area():
    assert ops.box_area(np.array([[10, 10, 0, 0], [0, 0, 3, 4]])).tolist() == [0, 12]


@pytest.mark.parametrize("kind", KINDS)
def test_iou_equals_the_formula(kind):
    rng = np.random.default_rng(0)
    a, b = random_boxes(rng, 2, 7), random_boxes(rng, 2, 7)
    expected = [[[plain.iou(p, q, kind) for q in b[i]] for p in a[i]] for i in range(2)]
    np.testing.assert_allclose(ops.box_iou(a, b, kind=kind), expected, atol=1e-5)
    diagonal = np.diagonal(expected, axis1=1, axis2=2)
    np.testing.assert_allclose(ops.aligned_iou(a, b, kind=kind), diagonal, atol=1e-5)


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.pmap])
def test_iou_under_transforms_is_symmetric_and_bounded(transform):
    a, b = random_boxes(np.random.default_rng(1), 2, 4, 9)
    overlap = np.asarray(transform(ops.box_iou)(a, b))
    np.testing.assert_allclose(overlap, ops.box_iou(b, a).swapaxes(1, 2), atol=1e-6)
    assert overlap.min() == 0
    assert 0 < overlap.max() <= 1


def test_iou_gradient_equals_finite_differences():
    a, b = np.array([[1.0, 2, 11, 9]]), np.array([[4.0, 3, 15, 14]])
    gradient = jax.grad(lambda b: ops.box_iou(a, b, kind="giou").sum())(b)[0]
    nudged = [plain.iou(a[0], b[0] + nudge, "giou") for nudge in 1e-6 * np.eye(4)]
    expected = (np.array(nudged) - plain.iou(a[0], b[0], "giou")) / 1e-6
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_half_precision_areas_do_not_overflow():
    boxes = np.array([[0, 0, 300, 300], [0, 0, 300, 270]], np.float16)
    assert ops.box_iou(boxes, boxes)[0, 1] == pytest.approx(0.9)
    assert ops.nms(boxes, np.float16([0.9, 0.8]), max_output=2).tolist() == [0, -1]


def test_flat_box_and_no_boxes():
    flat = np.array([[9, 9, 9, 15]])
    assert ops.box_iou(flat, flat).tolist() == [[0]]
    assert ops.box_iou(np.zeros((0, 4)), flat).shape == (0, 1)


@pytest.mark.parametrize(("predicted", "expected"), [([5, 5, 5, 5], 1.05), (B, 0)])
def test_ciou_loss_stays_finite(predicted, expected):
    loss = jax.value_and_grad(lambda box: losses.iou_loss(box, np.array(B), kind="ciou"))
    value, gradient = loss(np.float32(predicted))
    assert value == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(gradient).all()
