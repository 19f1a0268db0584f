"""ONNX's own operators, in ONNX Runtime, against the ops that they stand in for."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import onnxruntime

from jaxvision import ops
from jaxvision.exchange import onnx
from jaxvision.exchange.program import Program
from jaxvision.ops import nms


def in_onnx(function, **inputs):
    with onnx.tracing():
        jaxpr = jax.make_jaxpr(function)(*inputs.values())
    shapes = {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in inputs.items()}
    model = onnx.serialize(Program(jaxpr, shapes, {"result": None}))
    return onnxruntime.InferenceSession(model).run(None, inputs)[0]


def test_nms_keeps_the_same_boxes():
    """Whole coordinates and few scores make ties, and overlaps of exactly the threshold."""
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 6, (3, 200, 2))
    boxes = np.float32(np.concatenate([corners, corners + rng.integers(0, 5, corners.shape)], -1))
    scores, labels = np.float32(rng.integers(0, 9, (3, 200))), rng.integers(-1, 3, (3, 200), "i4")
    boxes[0, 0], scores[0, :2], scores[2] = np.nan, (9, np.nan), 0

    def suppress(*arrays):
        return nms(*arrays, max_output=220, score_threshold=0.0)

    kept = in_onnx(jax.vmap(suppress), boxes=boxes, scores=scores, labels=labels)
    np.testing.assert_array_equal(kept, suppress(boxes, scores, labels))


def test_roi_align_reads_each_box_from_its_own_image_and_level():
    rng = np.random.default_rng(0)
    fine, coarse = rng.random((2, 32, 40, 3), np.float32), rng.random((2, 16, 20, 3), np.float32)
    corners = rng.uniform(-8, 30, (2, 12, 2))
    boxes = np.float32(np.concatenate([corners, corners + rng.uniform(0, 50, corners.shape)], -1))

    def pool(fine, coarse, boxes):
        return ops.pyramid_roi_align([fine, coarse], boxes, strides=(1, 2), output_size=3)

    pooled = in_onnx(pool, fine=fine, coarse=coarse, boxes=boxes)
    np.testing.assert_allclose(pooled, pool(fine, coarse, boxes), atol=1e-5)


def test_tracing_for_onnx_leaves_other_threads_alone():
    boxes, scores = np.float32([[0, 0, 4, 4], [0, 0, 4, 5]]), np.float32([1, 2])
    with onnx.tracing(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: ops.nms(boxes, scores, max_output=2)).result().tolist() == [
            1,
            -1,
        ]
