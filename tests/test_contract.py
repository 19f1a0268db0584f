"""Every public op and loss under JAX's transformations, in each precision."""

import dataclasses
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from jaxvision import losses, ops

rng = np.random.default_rng(0)
KEY, STEP = jax.random.key(0), 2**-9


def uniform(*shape, low=0.1, high=1.0):
    """Two examples, in numbers that bfloat16 holds exactly, so that all precisions must agree."""
    return np.float32(rng.uniform(low, high, (2, *shape)).astype(jnp.bfloat16))


def twice(values):
    return np.stack([values, values[::-1]])


def boxes():
    return np.concatenate([uniform(4, 2, high=3), uniform(4, 2, low=4, high=8)], axis=-1)


A, B, X, Y, Z = boxes(), boxes(), uniform(4, 4), uniform(4, 4), uniform(4, 4)
SCORES, SIZES, IMAGE, GRAM = uniform(4), uniform(4, 2), uniform(4, 4, 2), uniform(2, 2)
ROWS, TARGETS, ANCHORS = uniform(4, 7), uniform(4, 7), uniform(1, 2, low=3, high=6)
LABELS, MATCHES = twice([0, 1, 1, 0]), twice([2, -1, 0, -1])
SAME, GRID = LABELS > 0, ops.AnchorGrid(np.float32([[[4, 5]]]), (8, 8), ((2, 2),))


@dataclasses.dataclass
class Case:
    """Each array holds two examples. Derivatives are taken with respect to all the float ones."""

    arrays: tuple
    call: Callable = lambda function, *arrays: function(*arrays)
    stops_gradient: bool = False
    """Whether it has a constant by design where finite differences would find a slope."""


def case(*arrays, first=(), **options):
    return Case(arrays, lambda function, *arrays: function(*first, *arrays, **options))


def stopping(case):
    return dataclasses.replace(case, stops_gradient=True)


CASES = {
    "AnchorGrid": Case((ANCHORS,), lambda grid, x: grid(x[None], (8, 8), ((2, 2),)).slots()),
    "aligned_iou": case(A, B, kind="diou"),
    "assign_best_anchor": case(A, LABELS, first=[GRID]),
    "assign_nearby": case(A, LABELS, first=[GRID]),
    "box_area": case(A),
    "box_iou": case(A, B),
    "box_sizes": case(A),
    "boxes_in_cells": case(ROWS),
    "clip_boxes": case(A, image_size=(6.01, 7.01)),
    "convert_boxes": case(A, source="xyxy", target="cxcywh"),
    "count_unplaced": case(MATCHES, LABELS),
    "crop_and_resize": case(IMAGE, A, size=(2, 2), fill=0.5),
    "decode_deltas": case(X, A),
    "decode_grid": case(ROWS.reshape(2, 2, 2, 1, 7), image_size=(8, 8)),
    "decode_slots": case(ROWS, first=[GRID]),
    "encode_deltas": case(A, B),
    "encode_grid": case(A, LABELS, ANCHORS, image_size=(8, 8), grid_size=2, num_classes=2),
    "encode_slots": case(A, LABELS, MATCHES, first=[GRID], num_classes=2),
    "fit_anchors": case(SIZES, first=[KEY], count=2),
    "l2_normalize": case(X),
    "match_regions": case(A, B, LABELS, twice([True, False, False, False]), keep_best=True),
    "nms": case(A, SCORES, LABELS, max_output=4, iou_threshold=0.3),
    "pairwise_squared_distances": case(uniform(20, 200), uniform(20, 200)),
    "pyramid_roi_align": Case(
        (IMAGE,),
        lambda pool, x: pool(
            [x, x[:2]], jnp.asarray(8 * A[0]), strides=(1, 2), output_size=2, sampling_ratio=1
        ),
    ),
    "roi_align": stopping(case(IMAGE, A, output_size=2, spatial_scale=0.5)),
    "sample_matches": case(MATCHES, first=[KEY], count=2, max_objects=1),
    "shape_iou": case(SIZES, uniform(4, 2)),
    "similarity_transform": case(SIZES, uniform(4, 2)),
    "soft_nms": case(A, SCORES, LABELS, max_output=4),
    "squared_distances": case(X, Y),
    "vote_boxes": case(A, SCORES, LABELS, twice([0, 2]), iou_threshold=0.2),
    "warp_affine": case(IMAGE, uniform(3, 2, 3), size=(2, 2), fill=0.5),
    "RcnnTerms": case(SCORES, SCORES),
    "SetTerms": case(SCORES, SCORES, SCORES),
    "YoloTerms": case(SCORES, SCORES, SCORES),
    "arcface_loss": case(X, LABELS, Y, scale=4.0),
    "content_loss": case(IMAGE, uniform(4, 4, 2)),
    "contrastive_loss": case(X, Y, SAME),
    "gram_matrix": case(IMAGE),
    "iou_loss": case(A, B),
    "landmark_loss": case(ROWS, TARGETS),
    "localization_loss": case(ROWS, TARGETS),
    "match_sets": case(X, Y, MATCHES, Z),
    "mine_triplets": case(X, LABELS, mining="hard"),
    "mined_triplet_loss": case(X, LABELS),
    "pair_classifier_loss": case(X, Y, SAME, SCORES, uniform()),
    "pair_features": case(X, Y, kind="chi_squared"),
    "rcnn_loss": case(X, Y, MATCHES, Z, SCORES),
    "set_loss": case(X, Y, MATCHES, Z, SAME),
    "style_loss": case(IMAGE, GRAM),
    "style_transfer_loss": case(SCORES, uniform(4)),
    "total_variation": case(IMAGE),
    "triplet_loss": case(X, Y, Z),
    "weighted_style_loss": Case((IMAGE, GRAM), lambda loss, x, gram: loss([x], [gram], [0.5])),
    "window_loss": case(X, LABELS, SCORES),
    "yolo_loss": stopping(case(ROWS, TARGETS)),
}


def is_float(x):
    return jnp.issubdtype(x.dtype, jnp.floating)


def transformed(function, pair, tangents):
    """Gives the results of every transformation, so that one compilation serves them all."""
    first = [x[0] for x in pair]
    floats = {i: x for i, x in enumerate(first) if is_float(x)}

    def total(floats):
        outputs = jax.tree.leaves(function(*(floats.get(i, x) for i, x in enumerate(first))))
        flat = ravel_pytree([jnp.float32(x) for x in outputs if is_float(x)] or [jnp.float32(0)])[0]
        return flat @ np.linspace(0.5, 1.5, flat.size, dtype=np.float32)

    tangents = {i: tangents[i].astype(x.dtype) for i, x in floats.items()}
    value, slope = jax.jvp(total, [floats], [tangents])
    return {
        "jit": function(*first),
        "vmap": jax.vmap(function)(*pair),
        "total": value,
        "jvp": slope,
        "grad": jax.grad(total)(floats),
    }


def assert_close(actual, expected, tolerance):
    for ours, theirs in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        assert np.shape(ours) == np.shape(theirs)
        scale = tolerance * np.abs(np.float64(theirs)).max() if is_float(theirs) else 0
        np.testing.assert_allclose(np.float64(ours), np.float64(theirs), 0, scale, equal_nan=False)


@pytest.mark.parametrize(
    ("package", "name"),
    [pytest.param(package, name, id=name) for package in (ops, losses) for name in package.__all__],
)
def test_every_transformation_and_precision_gives_the_same_values(package, name):
    case = CASES[name]
    function = partial(case.call, getattr(package, name))
    compiled = jax.jit(partial(transformed, function))
    signs = np.random.default_rng(1)
    tangents = [np.float32(signs.choice([-1, 1], x.shape[1:])) for x in case.arrays]
    expected = compiled(case.arrays, tangents)
    with jax.disable_jit():  # The functions are jitted, so a plain call would not be eager.
        eager = [function(*(jnp.asarray(x[i]) for x in case.arrays)) for i in range(2)]

    for dtype, tolerance in [(np.float32, 1e-5), (jnp.bfloat16, 2e-2), (np.float64, 1e-5)]:
        pair = tuple(x.astype(dtype) if is_float(x) else x for x in case.arrays)
        with jax.enable_x64(dtype == np.float64):
            results = compiled(pair, tangents)
        assert_close(results["jit"], eager[0], tolerance)
        assert_close(results["vmap"], jax.tree.map(lambda *rows: np.stack(rows), *eager), tolerance)
        assert_close(results, expected, tolerance)
        if name[0].islower() and "roi_align" not in name:  # Pooling keeps the features' type.
            outputs = filter(is_float, jax.tree.leaves(results["jit"]))
            assert all(x.dtype == np.float32 for x in outputs)

    terms = [np.asarray(slope) * tangents[i] for i, slope in expected["grad"].items()]
    size = float(sum(np.abs(x).sum() for x in terms))
    assert float(expected["jvp"]) == pytest.approx(float(sum(map(np.sum, terms))), abs=1e-5 * size)
    if not case.stops_gradient:
        ahead, behind = (
            float(compiled(moved(case.arrays, tangents, step), tangents)["total"])
            for step in (STEP, -STEP)
        )
        slope = (ahead - behind) / (2 * STEP)
        assert float(expected["jvp"]) == pytest.approx(slope, abs=2e-3 * size)


def moved(arrays, tangents, step):
    pairs = zip(arrays, tangents, strict=True)
    return tuple(x + step * tangent if is_float(x) else x for x, tangent in pairs)


@pytest.mark.parametrize(
    "call",
    [
        lambda index: losses.arcface_loss(X[0, 0], index, Y[0, :3]),
        lambda index: losses.window_loss(X[0, 0], index, 0.1),
        lambda index: losses.rcnn_loss(X[0, :1, :3], X[0, :1], index[None], Y[0, :1]).classes,
        lambda index: ops.encode_slots(GRID, A[0], index.repeat(4), MATCHES[0], num_classes=3),
        lambda index: ops.encode_slots(
            GRID, A[0, :3], LABELS[0, :3], index.repeat(4), num_classes=2
        ),
        lambda index: ops.vote_boxes(A[0, :3], SCORES[0, :3], LABELS[0, :3], index[None]),
    ],
    ids=["arcface", "window", "rcnn", "target's label", "target's match", "voting"],
)
def test_a_label_or_index_past_the_end_gives_nan(call):
    assert np.isfinite(call(np.array(2))).all()
    assert np.isnan(call(np.array(3))).any()
