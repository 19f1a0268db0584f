import math
from functools import partial

import jax
import numpy as np
import pytest

from jaxvision import UserError, backend, ops

rng = np.random.default_rng(0)
BOXES = np.array(
    [[2, 3, 15, 11], [-9, -7, 6, 30], [4, 4, 4, 4], [40, 40, 50, 50], [17, 1, 23, 14.5]], np.float32
)


def plain_matrix(box, height, width, bins, ratio, aligned):
    """`[bins, bins, height, width]`: each cell's weight in each bin, sample by sample."""
    matrix = np.zeros((bins, bins, height, width))
    x1, y1, x2, y2 = np.float64(box) - 0.5 * aligned
    bin_w, bin_h = ((side if aligned else max(side, 1)) / bins for side in (x2 - x1, y2 - y1))
    down, across = (ratio if ratio > 0 else math.ceil(side) for side in (bin_h, bin_w))
    for row, column, i, j in np.ndindex(bins, bins, down, across):
        y, x = y1 + (row + (i + 0.5) / down) * bin_h, x1 + (column + (j + 0.5) / across) * bin_w
        if -1 <= y <= height and -1 <= x <= width:
            tent_y = np.maximum(1 - abs(np.arange(height) - np.clip(y, 0, height - 1)), 0)
            tent_x = np.maximum(1 - abs(np.arange(width) - np.clip(x, 0, width - 1)), 0)
            matrix[row, column] += np.outer(tent_y, tent_x) / (down * across)
    return matrix


@pytest.mark.parametrize(
    ("ratio", "aligned", "portable"),
    [(2, False, False), (1, True, False), (3, False, False), (-1, True, False), (-1, False, True)],
)
def test_value_and_derivatives_equal_a_plain_loop(ratio, aligned, portable):
    features = rng.standard_normal((2, 7, 10, 3), np.float32)
    boxes = np.stack([BOXES, BOXES[::-1]])
    options = {"output_size": 3, "spatial_scale": 0.5, "sampling_ratio": ratio, "aligned": aligned}
    pool = partial(ops.roi_align, boxes=boxes, **options)
    with backend.portable(portable):
        pooled, backward = jax.vjp(pool, features)
        tangent = jax.jvp(pool, [features[::-1]], [features])[1]
    np.testing.assert_allclose(tangent, pooled, atol=1e-5)  # Pooling is linear.
    weights = [[plain_matrix(box / 2, 7, 10, 3, ratio, aligned) for box in row] for row in boxes]
    np.testing.assert_allclose(pooled, np.einsum("bnpqyx,byxc->bnpqc", weights, features), 0, 1e-5)
    cotangent = rng.standard_normal(pooled.shape, np.float32)
    expected = np.einsum("bnpqyx,bnpqc->byxc", weights, cotangent)
    np.testing.assert_allclose(backward(cotangent)[0], expected, atol=1e-5)


def test_the_hessian_equals_that_of_the_plain_matrix():
    def cost(features):
        return (ops.roi_align(features, BOXES[:1] / 4, output_size=2) ** 2).sum() / 2

    matrix = plain_matrix(BOXES[0] / 4, 3, 4, 2, -1, False).reshape(4, 12)
    hessian = jax.hessian(cost)(np.ones((3, 4, 1), np.float32)).reshape(12, 12)
    np.testing.assert_allclose(hessian, matrix.T @ matrix, atol=1e-6)


def test_each_map_needs_its_stride():
    with pytest.raises(UserError, match="1 feature maps but 2 strides"):
        ops.pyramid_roi_align([np.ones((4, 4, 1))], BOXES, strides=(2, 4), output_size=1)


def test_a_box_reads_the_level_of_its_size():
    maps = [rng.standard_normal((2, 96 // n, 128 // n, 2), np.float32) for n in (2, 4, 8)]
    boxes = np.array([[[0, 0, 55, 56], [1, 2, 57, 58], [-5, -9, 128, 96]]] * 2, np.float32)
    pooled = ops.pyramid_roi_align(maps, boxes, strides=(2, 4, 8), output_size=2, sampling_ratio=2)
    for level, features in enumerate(maps):
        weights = plain_matrix(boxes[0, level] / (2 << level), *features.shape[1:3], 2, 2, False)
        expected = np.einsum("pqyx,byxc->bpqc", weights, features)
        np.testing.assert_allclose(pooled[:, level], expected, atol=1e-5)


def test_crops_of_bytes_under_vmap_and_boxes_that_are_missing_or_not_finite():
    images = rng.integers(256, size=(2, 6, 8, 3), dtype=np.uint8)
    boxes = np.array([[2, 1, 6, 5], [0, 0, np.inf, 3], [np.nan] * 4], np.float32)
    crops = jax.vmap(lambda image: ops.roi_align(image, boxes, output_size=4, aligned=True))(images)
    np.testing.assert_array_equal(crops[:, 0], images[:, 1:5, 2:6])
    assert not crops[:, 1:].any()
    assert ops.roi_align(images[0], boxes[:0], output_size=4).shape == (0, 4, 4, 3)
