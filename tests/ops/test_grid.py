import jax
import numpy as np

from jaxvision import ops
from tests.plain import random_boxes

TALL_AND_WIDE = np.array([[30, 90], [120, 50]])
THREE_BY_THREE = {"image_size": (300, 300), "grid_size": 3, "num_classes": 3}
PEDESTRIAN, CAR = [135, 200, 165, 280], [70, 225, 220, 275]


def test_a_pedestrian_and_a_car_share_a_cell():
    boxes, labels = np.array([CAR, PEDESTRIAN, [0] * 4]), np.array([1, 0, -1])
    target, unplaced = ops.encode_grid(boxes, labels, TALL_AND_WIDE, **THREE_BY_THREE)
    expected = np.zeros((3, 3, 2, 8))
    expected[2, 1, 0] = [1, 0.5, 0.4, 0.8, 0.3, 1, 0, 0]
    expected[2, 1, 1] = [1, 0.45, 0.5, 0.5, 1.5, 0, 1, 0]
    np.testing.assert_allclose(target, expected, atol=1e-6)
    assert unplaced == 0


def test_nineteen_by_nineteen():
    boxes, options = np.array([[100, 200, 300, 296]]), {"grid_size": 19, "num_classes": 3}
    target, _ = ops.encode_grid(
        boxes, np.array([2]), np.ones((1, 2)), image_size=(608, 608), **options
    )
    expected = np.zeros((19, 19, 1, 8))
    expected[7, 6, 0] = [1, 0.25, 0.75, 3, 6.25, 0, 0, 1]
    np.testing.assert_allclose(target, expected, atol=1e-6)


def test_the_later_object_takes_the_next_anchor_and_the_last_is_counted():
    boxes, labels = np.array([CAR, CAR, CAR]), np.array([0, 1, 2])
    target, unplaced = ops.encode_grid(boxes, labels, TALL_AND_WIDE, **THREE_BY_THREE)
    assert target[2, 1, :, 5:].tolist() == [[0, 1, 0], [1, 0, 0]]
    assert unplaced == 1


def test_a_midpoint_on_the_far_edge_stays_in_the_last_cell():
    boxes = np.array([[290, 290, 310, 310]])
    target, _ = ops.encode_grid(boxes, np.array([0]), TALL_AND_WIDE, **THREE_BY_THREE)
    np.testing.assert_allclose(target[2, 2, 0, :3], [1, 1, 1])


def test_decoding_inverts_encoding():
    rng = np.random.default_rng(0)
    boxes, labels = random_boxes(rng, 5, 6), rng.integers(0, 4, (5, 6))
    options = {"image_size": (150, 200), "grid_size": 7, "num_classes": 4}
    target, unplaced = ops.encode_grid(boxes, labels, TALL_AND_WIDE, **options)
    assert not unplaced.any()
    decoded = map(np.asarray, ops.decode_grid(target, image_size=(150, 200)))
    for image, (found, scores, classes) in enumerate(zip(*decoded, strict=True)):
        rows = np.column_stack([found, classes])[scores == 1].tolist()
        true = np.column_stack([boxes[image], labels[image]]).tolist()
        np.testing.assert_allclose(sorted(rows), sorted(true), atol=1e-4)


def two_scales():
    anchors = np.float32([[[10, 10], [10, 30]], [[60, 60], [70, 50]]])
    return ops.AnchorGrid(anchors, (96, 128), ((12, 16), (6, 8)))


def test_nearby_assignment_uses_the_cells_and_anchors_that_fit():
    grid, boxes = two_scales(), np.array([[24, 8, 88, 72], [99, 83, 105, 89], [0, 0, 60, 60]])
    owners = np.asarray(ops.assign_nearby(grid, boxes, np.array([0, 0, -1])))
    expected_fine, expected_coarse = np.full((12, 16, 2), -1), np.full((6, 8, 2), -1)
    expected_fine[10:12, 12:14, 0] = 1  # The cells within 0.9 of its midpoint, (12.75, 10.75).
    expected_coarse[1:4, 2:5] = 0
    assert owners.tolist() == [*expected_fine.ravel(), *expected_coarse.ravel()]


def test_every_slot_of_a_nearby_assignment_decodes_to_its_owner():
    grid, boxes = two_scales(), random_boxes(np.random.default_rng(0), 8, extent=45)
    owners = np.asarray(ops.assign_nearby(grid, boxes, np.arange(8)))
    rows = ops.encode_slots(grid, boxes, np.arange(8), owners, num_classes=8)
    found, _, labels = ops.decode_slots(grid, rows)
    assert (owners >= 0).sum() > 8
    np.testing.assert_allclose(found[owners >= 0], boxes[owners[owners >= 0]], atol=1e-4)
    np.testing.assert_array_equal(labels[owners >= 0], owners[owners >= 0])


def test_anchors_find_the_shapes_even_a_rare_one():
    rng, shapes = np.random.default_rng(0), np.array([[8, 8], [20, 60], [150, 90]])
    sizes = shapes.repeat([15, 300, 100], axis=0) * rng.uniform(0.95, 1.05, (415, 2))
    padded = np.vstack([sizes, np.zeros((200, 2))])
    np.testing.assert_allclose(
        ops.fit_anchors(jax.random.key(0), padded, count=3), shapes, rtol=0.03
    )


def test_more_anchors_than_shapes():
    anchors = ops.fit_anchors(jax.random.key(0), np.array([[5, 7]]), count=3)
    np.testing.assert_allclose(anchors, [[5, 7]] * 3, rtol=1e-5)
