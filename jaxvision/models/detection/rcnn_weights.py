"""The weights of torchvision's `fasterrcnn_resnet50_fpn`, put into our Faster R-CNN."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxvision.errors import UserError
from jaxvision.models.backbones.resnet import torch_names
from jaxvision.models.detection.rcnn import FasterRcnn
from jaxvision.models.layers import freeze
from jaxvision.models.weights import Named, Tensors, load_weights, take

CLASSIFIER = "roi_heads.box_predictor.cls_score"
_REGRESSOR, _FIRST = "roi_heads.box_predictor.bbox_pred", "roi_heads.box_head.fc6"
_BODY = "backbone.body."
_WRAPPED = re.compile(r"(_blocks\.\d)\.0(?=\.)|(rpn\.head\.conv)\.0\.0")
"""From version 0.13 on these convolutions stand in containers, which lengthens their names."""
_DEAD_VARIANCE = 1e-20
"""The older ImageNet ResNet-50 has variances down to 4e-16, and a newer one down to 6e-45."""


def _epsilon(tensors: Tensors) -> float:
    """Infers BatchNorm's epsilon, which a file does not store.

    The COCO weights, and those tuned from them, need 0. Their BatchNorm is frozen and counts no
    batches. One that does count has PyTorch's default. So has one with a dead channel, as newer
    ImageNet backbones have, since with 0 its training would have overflowed.
    """
    variances = [x for name, x in tensors.items() if name.endswith(".running_var")]
    frozen = f"{_BODY}bn1.num_batches_tracked" not in tensors
    return 0.0 if frozen and all((x > _DEAD_VARIANCE).all() for x in variances) else 1e-5


def _backbone_names(model: FasterRcnn, tensors: Tensors) -> list[Named]:
    rows = list(torch_names(model.backbone.stages, _BODY))
    known = {name for _, *names in rows for name in names}
    for name in tensors:
        if name.startswith(_BODY) and name.rpartition(".")[0] not in known:
            raise UserError(f"{name} is no part of ResNet-50, the one backbone that is read")
    return rows


def _head_names(model: FasterRcnn) -> Iterator[Named]:
    pyramid, rpn, head = model.pyramid, model.rpn, model.head
    layers: dict[str, Any] = {
        **{f"backbone.fpn.inner_blocks.{i}": x for i, x in enumerate(pyramid.laterals)},
        **{f"backbone.fpn.layer_blocks.{i}": x for i, x in enumerate(pyramid.mixers)},
        "rpn.head.conv": rpn.hidden,
        "rpn.head.cls_logits": rpn.classifier,
        "rpn.head.bbox_pred": rpn.regressor,
        _FIRST: head.first,
        "roi_heads.box_head.fc7": head.second,
        CLASSIFIER: head.classifier,
        _REGRESSOR: head.regressor,
    }
    return (Named(layer, name) for name, layer in layers.items())


def _reordered(model: FasterRcnn, tensors: Tensors, order: list[int]) -> dict[str, np.ndarray]:
    """Gives the box head's tensors with their rows and columns in our order."""
    (inputs, width), logits = model.head.first.kernel.shape, len(order)
    # PyTorch flattens a region by channel first, and we by bin.
    first = take(tensors, f"{_FIRST}.weight", (width, inputs)).reshape(
        width, model.pyramid.width, -1
    )
    reordered = {f"{_FIRST}.weight": first.swapaxes(1, 2).reshape(width, inputs)}
    deltas = (
        np.arange(4 * logits).reshape(-1, 4)[order[1:]].ravel()[: model.head.regressor.bias.size]
    )
    for name, size, rows in ((CLASSIFIER, logits, order), (_REGRESSOR, 4 * logits, deltas)):
        reordered[f"{name}.weight"] = take(tensors, f"{name}.weight", (size, width))[rows]
        reordered[f"{name}.bias"] = take(tensors, f"{name}.bias", (size,))[rows]
    return reordered


def load_faster_rcnn_weights(model: FasterRcnn, tensors: Tensors, order: list[int]) -> None:
    """Fills a model, with its BatchNorm folded in. `order` is the file's number for each logit."""
    tensors = {_WRAPPED.sub(r"\1\2", name): tensor for name, tensor in tensors.items()}
    freeze(model.backbone)
    backbone, epsilon = _backbone_names(model, tensors), _epsilon(tensors)
    for row in backbone:
        row.layer.epsilon = epsilon
    load_weights([*backbone, *_head_names(model)], tensors | _reordered(model, tensors, order))
