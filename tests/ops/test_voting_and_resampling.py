import numpy as np
from PIL import Image
from scipy import ndimage

from jaxvision import ops
from jaxvision.ops.resampling import crop_and_resize
from jaxvision.ops.suppression import vote_boxes


def test_votes_equal_a_plain_loop():
    rng = np.random.default_rng(0)
    boxes = np.float32(rng.uniform(0, 4, (2, 30, 4)) + np.array([0, 0, 10, 10]))
    weights, labels = rng.random((2, 30)), rng.integers(2, size=(2, 30))
    kept, overlaps = np.array([[3, 7, -1], [0, 1, 2]]), np.asarray(ops.box_iou(boxes, boxes))
    voted = np.asarray(vote_boxes(boxes, weights, labels, kept))
    assert np.isfinite(voted).all()
    for image, place in np.argwhere(kept >= 0):
        index = kept[image, place]
        voters = (overlaps[image, index] >= 0.5) & (labels[image] == labels[image, index])
        expected = np.average(boxes[image, voters], axis=0, weights=weights[image, voters])
        np.testing.assert_allclose(voted[image, place], expected, rtol=1e-5)


def test_crops_equal_pillow_s():
    image = np.random.default_rng(0).random((40, 50), np.float32)
    boxes = np.array([[5.5, 3, 45, 36.25], [10, 10, 13, 12], [0, 0, 50, 40], [0, 0, 0, 0]])
    *crops, flat = np.asarray(crop_and_resize(image[..., None], boxes, size=(6, 8)))[..., 0]
    for crop, box in zip(crops, boxes.tolist(), strict=False):
        expected = Image.fromarray(image).resize((8, 6), Image.Resampling.BILINEAR, box)
        np.testing.assert_allclose(crop, np.asarray(expected), atol=1e-5)
    np.testing.assert_allclose(flat, image[0, 0], atol=1e-5)


def test_an_affine_warp_equals_scipys():
    rng = np.random.default_rng(0)
    images, matrices = rng.uniform(0, 255, (2, 9, 7, 1)), rng.normal(size=(2, 3, 2, 3))
    warped = ops.warp_affine(images, matrices, size=(4, 5), fill=7)
    rows, columns = np.indices((4, 5)) + 0.5
    for image, index in np.ndindex(2, 3):
        x, y = np.tensordot(matrices[image, index], [columns, rows, np.ones((4, 5))], 1) - 0.5
        options = {"order": 1, "mode": "grid-constant", "cval": 7}
        expected = ndimage.map_coordinates(images[image, ..., 0], [y, x], **options)
        np.testing.assert_allclose(warped[image, index, ..., 0], expected, atol=1e-3)
