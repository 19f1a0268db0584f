import jax
import numpy as np
import pytest

from jaxvision import data
from jaxvision.data.batches import ImageCache, stack

STILL = {"flip": False, "scale": 0, "stretch": 0, "shift": 0, "colour": 0}


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def extent(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("size", [(300, 100), (90, 400), (33, 47)])
def test_letterboxed_boxes_stay_on_their_pixels(size):
    image, box = np.zeros((*size, 3), np.uint8), np.array([[10, 5, 40, 30]])
    image[5:30, 10:40] = 255
    letterbox = data.Letterbox(size, (128, 160))
    np.testing.assert_allclose(
        extent(letterbox.paint(image)[..., 0] > 127), letterbox.to_canvas(box)[0], atol=1
    )
    np.testing.assert_allclose(letterbox.to_original(letterbox.to_canvas(box)), box, atol=1e-4)


def coloured_squares():
    """Four images of one box each. Only image i has a high value in its own colour."""
    colours = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0]])
    boxes = np.array([[8, 6, 40, 30], [50, 10, 80, 40], [20, 30, 60, 58], [40, 20, 90, 60]])
    images = np.full((4, 64, 96, 3), 114, np.uint8)
    for image, colour, (x1, y1, x2, y2) in zip(images, colours, boxes, strict=True):
        image[y1:y2, x1:x2] = colour
    return data.Batch(
        images, boxes[:, None], np.arange(4)[:, None], np.zeros((4, 1), bool)
    ), colours


@pytest.mark.parametrize("mosaic", [0, 1])
def test_augmented_boxes_stay_on_their_pixels(mosaic):
    (batch, colours), checked = coloured_squares(), 0
    settings = data.Augmentation(scale=0.5, shift=0.25, colour=0, mosaic=mosaic)
    for seed in range(10):
        moved = jax.device_get(data.augment(keys(4, seed), batch, settings=settings))
        for image, boxes, labels, _ in zip(*moved, strict=True):
            for box, label in zip(boxes[labels >= 0], labels[labels >= 0], strict=True):
                painted = np.abs(image - colours[label]).max(axis=-1) < 70
                np.testing.assert_allclose(extent(painted), box, atol=1)
                checked += 1
    assert checked >= 30


def test_no_augmentation_changes_nothing():
    batch, _ = coloured_squares()
    same = data.augment(keys(4), batch, settings=data.Augmentation(**STILL))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), same, batch)


def test_points_follow_a_rotation():
    images = np.zeros((6, 40, 40, 3), np.uint8)
    images[:, 10:14, 24:28] = 255
    settings = data.Augmentation(rotation=40, colour=0)
    for image, transform in zip(
        *data.augment_images(keys(6), images, settings=settings), strict=True
    ):
        rows, columns = np.indices((40, 40)) + 0.5
        centre = [np.average(axis, weights=image[..., 0]) for axis in (columns, rows)]
        np.testing.assert_allclose(
            data.move_points(transform, np.array([26, 12])), centre, atol=0.2
        )


def test_each_epoch_holds_every_example_once_in_a_new_order():
    batches = data.shuffled_batches(np.arange(10), 4, seed=0)
    first, second = np.concatenate([batches[i] for i in range(5)]).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert data.shuffled_batches(np.arange(10), 1, seed=0)[3:][0] == first[3]


def test_what_does_not_fit_in_the_cache_streams():
    reads = []
    cache = ImageCache(lambda i: reads.append(i) or np.full(100, i, np.uint8), 4, max_bytes=250)
    assert [cache[i][0] for i in [0, 1, 2, 3] * 2] == [0, 1, 2, 3] * 2
    assert reads[-6:] == [0, 1, 2, 3, 2, 3]


def test_streamed_and_cached_batches_are_equal():
    scenes = data.load("synthetic")[:5]
    cached, streamed = (data.Canvases(scenes, (64, 64), cache_bytes=n) for n in (10**6, 0))
    (indices, batch), (last, _) = data.batches_in_order(streamed, 3)
    assert (list(indices), list(last)) == ([0, 1, 2], [3, 4])
    jax.tree.map(np.testing.assert_array_equal, batch, stack([cached[i] for i in indices]))
