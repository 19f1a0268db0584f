"""The box coder, the matcher and the sampler."""

import jax
import numpy as np

from jaxvision import ops


def test_deltas_of_a_worked_example_and_back():
    reference, box = np.array([10, 10, 30, 50]), np.array([5, 20, 45, 30])
    deltas = ops.encode_deltas(box, reference, weights=(10, 5))
    np.testing.assert_allclose(deltas, [2.5, -1.25, 5 * np.log(2), 5 * np.log(0.25)], rtol=1e-6)
    np.testing.assert_allclose(ops.decode_deltas(deltas, reference, weights=(10, 5)), box, 1e-6)


def test_deltas_stay_finite_for_flat_boxes_and_wild_outputs():
    assert ops.encode_deltas(np.zeros(4), np.zeros(4)).tolist() == [0] * 4
    huge = ops.decode_deltas(np.array([0, 0, 1e4, 1e4]), np.array([-8, -8, 8, 8]))
    np.testing.assert_allclose(huge, [-500, -500, 500, 500], rtol=1e-5)


def test_matching_with_padding_a_crowd_and_an_object_that_nothing_fits():
    boxes = np.array([[60, 0, 70, 10], [0, 0, 10, 10], [20, 0, 22, 2], [30, 0, 55, 30]])
    objects = boxes, np.array([-1, 0, 1, 0]), np.array([False, False, False, True])
    regions = {
        (0, 0, 10, 8): (1, 1),
        (0, 0, 10, 5): (-2, -2),
        (0, 0, 10, 2): (-1, -1),
        (20, 0, 28, 8): (-1, 2),
        (60, 0, 70, 10): (-1, -1),
        (40, 5, 45, 10): (-2, -2),
        (53, 20, 63, 30): (-1, -1),
        (0, 0, 0, 0): (-2, -2),
    }
    for keep_best, expected in zip((False, True), zip(*regions.values(), strict=True), strict=True):
        options = {"object_iou": 0.7, "background_iou": 0.3, "keep_best": keep_best}
        assert tuple(ops.match_regions(np.array([*regions]), *objects, **options)) == expected


def test_sampling_is_even_capped_and_without_repeats():
    matches = np.tile([0, 1, 2, 3, -1, -1, -1, -1, -1, -1, -2, -2], (2000, 1))
    drawn = np.array(ops.sample_matches(jax.random.key(0), matches, count=5, max_objects=2))
    assert (drawn[:, :2] < 4).all()
    assert (np.diff(np.sort(drawn)) > 0).all()
    shares = np.bincount(drawn.ravel(), minlength=12) / len(drawn)
    np.testing.assert_allclose(shares, [0.5] * 10 + [0, 0], atol=0.04)


def test_sampling_pads_when_there_are_too_few_regions():
    drawn = ops.sample_matches(jax.random.key(0), np.array([-1, -2]), count=4, max_objects=3)
    assert drawn.tolist() == [0, -1, -1, -1]


def test_matching_many_objects_equals_the_whole_table():
    corners = np.random.default_rng(0).uniform(0, 60, (2, 2, 75, 2))
    regions, boxes = np.concatenate([corners, corners + 12], axis=-1)
    iou = np.array(ops.box_iou(regions, boxes))
    kept = (iou.max(axis=2) >= 0.5) | (iou == iou.max(axis=1, keepdims=True)).any(axis=2)
    matches = ops.match_regions(regions, boxes, np.zeros((2, 75), int), keep_best=True)
    np.testing.assert_array_equal(matches, np.where(kept, iou.argmax(axis=2), -1))
