"""The ops and losses that have no suite of their own. A loss is timed with its gradient."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.boxes import rng, scattered
from benchmarks.cases import Case, measure
from benchmarks.timing import Row
from jaxvision import losses, ops


def _normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)


def _labels(count: int, classes: int) -> np.ndarray:
    return rng.integers(classes, size=count, dtype=np.int32)


def _case(function: Callable, size: str, /, *arrays: Any, peer: str = "", **options: Any) -> Case:
    """With a `peer`, the function of the same name in `torch_forms` is the other side."""

    def theirs(*tensors: Any) -> Any:
        return getattr(importlib.import_module("benchmarks.torch_forms"), name)(*tensors)

    name = function.__name__
    is_loss = name.endswith(("_loss", "_variation"))
    ours = partial(function, **options)
    return Case(f"`{name}` {size}", ours, arrays, theirs if peer else None, peer, is_loss)


def box_cases(count: int, objects: int) -> Iterator[Case]:
    a, b, truth, size = scattered(count), scattered(count), scattered(objects), f"{count:,}"
    with_peer, both = partial(_case, peer="torchvision"), f"{count:,} x {objects}"
    yield with_peer(ops.convert_boxes, size, a, source="xyxy", target="cxcywh")
    yield with_peer(ops.box_area, size, a)
    yield with_peer(ops.clip_boxes, size, a, image_size=(480, 640))
    yield with_peer(ops.box_iou, f"GIoU, {both}", a, truth, kind="giou")
    yield with_peer(ops.encode_deltas, size, a, b)
    yield with_peer(ops.decode_deltas, size, _normal(count, 4), b)
    yield with_peer(ops.match_regions, both, a, truth, _labels(objects, 1))
    yield with_peer(losses.iou_loss, size, a, b)
    yield _case(ops.aligned_iou, size, a, b)
    yield _case(ops.box_sizes, size, a)
    yield _case(ops.shape_iou, both, a[:, 2:], truth[:, 2:])
    yield _case(ops.soft_nms, f"{size}, keep 100", a, rng.random(count, np.float32), max_output=100)
    key, matches = jax.random.key(0), _labels(count, 3) - 2
    yield _case(ops.sample_matches, size, key, matches, count=64, max_objects=16)
    yield _case(ops.fit_anchors, size, key, a[:, 2:] - a[:, :2], count=9)


def grid_cases(objects: int, classes: int) -> Iterator[Case]:
    anchors = rng.uniform(10, 120, (2, 3, 2)).astype(np.float32)
    grid = ops.AnchorGrid(anchors, (736, 736), ((46, 46), (23, 23)))
    labelled = scattered(objects), _labels(objects, classes)
    size = f"{grid.num_slots:,} slots, {objects} objects, {classes:,} classes"
    owners = ops.assign_nearby(grid, *labelled)
    targets = ops.encode_slots(grid, *labelled, owners, num_classes=classes)
    yield _case(ops.assign_best_anchor, size, grid, *labelled)
    yield _case(ops.assign_nearby, size, grid, *labelled)
    yield _case(ops.count_unplaced, size, owners, labelled[1])
    yield _case(ops.encode_slots, size, grid, *labelled, owners, num_classes=classes)
    yield _case(ops.decode_slots, size, grid, targets)
    yield _case(ops.boxes_in_cells, size, targets)
    layout = {"image_size": grid.image_size}
    sizes = {"grid_size": 23, "num_classes": classes}
    cells, _ = ops.encode_grid(*labelled, anchors[0], **layout, **sizes)
    on_cells = f"23 x 23 x 3, {objects} objects, {classes:,} classes"
    yield _case(ops.encode_grid, on_cells, *labelled, anchors[0], **layout, **sizes)
    yield _case(ops.decode_grid, on_cells, cells, **layout)
    yield _case(losses.yolo_loss, size, abs(_normal(*targets.shape)), targets)


def embedding_cases(count: int, width: int, classes: int) -> Iterator[Case]:
    (a, b, c), same, size = _normal(3, count, width), _labels(count, 2) == 1, f"{count:,} x {width}"
    with_peer = partial(_case, peer="PyTorch")
    yield with_peer(ops.l2_normalize, size, a)
    yield with_peer(ops.squared_distances, size, a, b)
    yield with_peer(ops.pairwise_squared_distances, size, a, b)
    yield with_peer(losses.triplet_loss, size, a, b, c)
    yield with_peer(losses.contrastive_loss, size, a, b, same)
    yield with_peer(losses.pair_features, size, a, b)
    distances, people = np.array(ops.pairwise_squared_distances(a, a)), np.arange(count) // 4
    yield _case(losses.mine_triplets, f"{count:,} in classes of 4", distances, people)
    pairs = with_peer(losses.pair_classifier_loss, size, a, b, same, c[0])
    yield pairs._replace(ours=lambda *arrays: losses.pair_classifier_loss(*arrays, 0.0))
    arrays = a, _labels(count, classes), _normal(classes, width)
    size = f"{size}, {classes:,} classes"
    yield _case(losses.arcface_loss, size, *arrays, peer="pytorch-metric-learning")


def region_cases(count: int, classes: int) -> Iterator[Case]:
    size, labels, boxes = (
        f"{count:,}, {classes:,} classes",
        _labels(count, classes),
        scattered(count),
    )
    rows, logits, shares = (
        _normal(2, count, 5 + classes),
        _normal(count, classes),
        rng.random(count),
    )
    deltas, points = _normal(2, count, 4), _normal(2, count, 11)
    yield _case(losses.localization_loss, size, *rows)
    yield _case(losses.landmark_loss, f"{count:,} x 5 points", *points)
    yield _case(losses.rcnn_loss, size, logits, deltas[0], labels, deltas[1])
    yield _case(losses.window_loss, size, logits, labels, shares)
    yield _case(ops.similarity_transform, f"{count:,} x 5 points", *_normal(2, count, 5, 2))
    yield _case(ops.vote_boxes, f"{count:,}, keep 100", boxes, shares, labels, _labels(100, count))
    crops = _normal(320, 320, 3), boxes[: count // 10] / 2
    yield _case(ops.crop_and_resize, f"{count // 10} to 32 x 32", *crops, size=(32, 32))


def picture_cases(*shape: int) -> Iterator[Case]:
    (a, b), size = _normal(2, *shape), " x ".join(map(str, shape))
    yield _case(losses.gram_matrix, size, a, peer="PyTorch")
    yield _case(losses.content_loss, size, a, b, peer="PyTorch")
    yield _case(losses.total_variation, size, a, peer="PyTorch")
    gram = _normal(shape[-1], shape[-1])
    layers = _case(losses.weighted_style_loss, f"{size} and its half", a, gram, peer="PyTorch")
    yield layers._replace(
        ours=lambda a, gram: losses.weighted_style_loss([a, a[::2, ::2]], [gram] * 2, [0.5] * 2)
    )
    costs = _normal(2, shape[0])
    yield _case(losses.style_transfer_loss, f"{shape[0]} images", *costs, peer="PyTorch")


def rows(quick: bool) -> Iterator[Row]:
    small = (
        box_cases(101, 1),
        grid_cases(1, 1),
        region_cases(13, 1),
        embedding_cases(33, 64, 10),
        picture_cases(9, 9, 8),
    )
    large = (
        box_cases(50_021, 500),
        grid_cases(500, 1000),
        region_cases(4099, 1000),
        embedding_cases(4099, 512, 1000),
        picture_cases(187, 251, 128),
    )
    for cases in small if quick else (*small, *large):
        for case in list(cases)[: 1 if quick else None]:
            yield measure(case, with_peer=not quick)
