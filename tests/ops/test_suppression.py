import math
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxvision import backend, ops
from tests import plain
from tests.plain import B, random_boxes

NAN = math.nan


@pytest.mark.parametrize(
    ("boxes", "scores", "kept"),
    [
        ([[0, 0, 4, 4], [9, 9, 9, 15], [20, 20, 24, 24]], [0.9, 0.8, 0.7], [0, 1, 2]),
        ([B, [1, 0, 11, 10], B], [NAN, 0.8, -math.inf], [1]),
        ([[NAN] * 4, B, [1, 0, 11, 10]], [0.9, 0.8, 0.7], [1]),
        ([B, B, B], [0.5, 0.5, 0.5], [0]),
        ([B, B, B], [-0.0, 0.0, -1.0], [0]),
        ([B, [3, 0, 13, 10], [6, 0, 16, 10]], [0.9, 0.8, 0.7], [0, 2]),
        ([B, [0, 0, 10, 5], [0, 6, 10, 10]], [0.9, 0.8, 0.7], [0, 2]),
    ],
    ids=["flat box", "NaN score", "NaN box", "tie", "signed zero", "chain", "IoU at threshold"],
)
def test_known_traps(boxes, scores, kept):
    result = ops.nms(np.float32(boxes), np.float32(scores), max_output=5)
    assert result.dtype == np.int32
    assert result.tolist() == kept + [-1] * (5 - len(kept))


def crowded_scene(seed, *shape):
    """Whole pixels and few scores, for many duplicates, ties and IoUs right at a threshold."""
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng, *shape, extent=rng.integers(2, 40), largest=12).round()
    return boxes, rng.integers(0, 20, shape) / 16, rng.integers(-1, 3, shape)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.25, 0.5, 1]), st.sampled_from([5, 400]))
def test_nms_equals_the_plain_loop(seed, threshold, max_output):
    scene, options = crowded_scene(seed, 301), {"iou_threshold": threshold, "score_threshold": 0.25}
    kept = ops.nms(*scene, max_output=max_output, **options)
    assert kept.tolist() == plain.nms(*scene, max_output, **options)


def test_a_long_chain_is_settled_exactly():
    boxes = np.array([[3 * i, 0, 3 * i + 10, 10] for i in range(200)])
    assert ops.nms(boxes, -np.arange(200), max_output=100).tolist() == list(range(0, 200, 2))


@pytest.mark.parametrize(
    "transform", [lambda f: f, jax.vmap, jax.pmap], ids=["axes", "vmap", "pmap"]
)
def test_batches(transform):
    scene = crowded_scene(0, 4, 2, 90)
    kept = transform(lambda *scene: ops.nms(*scene, max_output=30))(*scene)
    for index in np.ndindex(4, 2):
        assert kept[index].tolist() == plain.nms(*(x[index] for x in scene), 30)


def test_the_accelerators_tiling_gives_the_same():
    scene, suppress = (
        crowded_scene(3, 2, 1500),
        partial(ops.nms, max_output=123, iou_threshold=0.25),
    )
    assert "k=1024" not in str(jax.make_jaxpr(suppress)(*scene))
    with backend.portable(True):
        assert "k=1024" in str(jax.make_jaxpr(suppress)(*scene))
        kept = suppress(*scene)
    assert kept.tolist() == [plain.nms(*image, 123, 0.25) for image in zip(*scene, strict=True)]


def test_no_boxes_and_gradients():
    assert ops.nms(np.zeros((2, 0, 4)), np.zeros((2, 0)), max_output=1).tolist() == [[-1], [-1]]
    best = jax.grad(lambda s: s[ops.nms(np.array([B, B]), s, max_output=1)[0]])
    assert best(np.array([0.2, 0.7])).tolist() == [0, 1]


def test_a_new_threshold_compiles_nothing():
    boxes, scores, _ = crowded_scene(0, 17)
    sizes = []
    for threshold in (0.3, 0.6):
        ops.nms(boxes, scores, max_output=4, iou_threshold=threshold, score_threshold=threshold)
        sizes.append(ops.nms._cache_size())
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("method", ["gaussian", "linear"])
def test_soft_nms_equals_the_plain_loop(method):
    rng = np.random.default_rng(0)
    boxes, scores, labels = random_boxes(rng, 40, extent=30), rng.random(40), rng.integers(0, 2, 40)
    left, expected = dict(enumerate(scores)), {}
    while left and left[best := max(left, key=left.get)] > 0.2:
        expected[best] = left.pop(best)
        for i in (i for i in left if labels[i] == labels[best]):
            iou = plain.iou(boxes[i], boxes[best])
            left[i] *= math.exp(-2 * iou**2) if method == "gaussian" else 1 - iou * (iou >= 0.3)
    options = {"max_output": 40, "method": method, "score_threshold": 0.2}
    kept, lowered = ops.soft_nms(boxes[None], scores[None], labels[None], **options)
    spare = 40 - len(expected)
    assert kept[0].tolist() == [*expected, *[-1] * spare]
    np.testing.assert_allclose(lowered[0], [*expected.values(), *[0] * spare], atol=1e-5)
