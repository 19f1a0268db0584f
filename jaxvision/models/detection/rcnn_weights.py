"""The weights of torchvision's `fasterrcnn_resnet50_fpn`, put into our Faster R-CNN."""

import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxvision.errors import UserError
from jaxvision.models.backbones.resnet import torch_names
from jaxvision.models.detection.rcnn import FasterRcnn
from jaxvision.models.weights import Tensors, gain_and_bias, take

CLASSIFIER = "roi_heads.box_predictor.cls_score"

_BODY = "backbone.body."

_WRAPPED = re.compile(r"(_blocks\.\d)\.0(?=\.)|(rpn\.head\.conv)\.0\.0")
"""From version 0.13 on these convolutions stand in containers, which lengthens their names."""

Assignment = tuple[Any, np.ndarray, np.ndarray]
"""A layer, its kernel and its bias."""


def _epsilon(tensors: Tensors) -> float:
    """A file does not say. The COCO weights, and so those tuned from them, need 0.

    Their BatchNorm is frozen and counts no batches. One that does count has PyTorch's default.
    """
    variances = [x for name, x in tensors.items() if name.endswith(".running_var")]
    frozen = f"{_BODY}bn1.num_batches_tracked" not in tensors
    return 0.0 if frozen and all((x > 0).all() for x in variances) else 1e-5


def _kernel(tensors: Tensors, name: str, layer: Any) -> np.ndarray:
    *window, inputs, outputs = layer.kernel.shape
    weight = take(tensors, f"{name}.weight", (outputs, inputs, *(window or (1, 1))))
    return weight.transpose(2, 3, 1, 0).reshape(layer.kernel.shape)


def _backbone(model: FasterRcnn, tensors: Tensors) -> Iterator[Assignment]:
    layers, epsilon = list(torch_names(model.backbone.stages)), _epsilon(tensors)
    known = {_BODY + name for _, *names in layers for name in names}
    for name in tensors:
        if name.startswith(_BODY) and name.rpartition(".")[0] not in known:
            raise UserError(f"{name} is no part of ResNet-50, the one backbone that is read")
    for layer, conv, norm in layers:
        gain, bias = gain_and_bias(tensors, _BODY + norm, layer.kernel.shape[-1], epsilon)
        yield layer, _kernel(tensors, _BODY + conv, layer) * gain, bias


def _convolutions(model: FasterRcnn, tensors: Tensors) -> Iterator[Assignment]:
    pyramid, rpn = model.pyramid, model.rpn
    layers: dict[str, Any] = {
        **{f"backbone.fpn.inner_blocks.{i}": x for i, x in enumerate(pyramid.laterals)},
        **{f"backbone.fpn.layer_blocks.{i}": x for i, x in enumerate(pyramid.mixers)},
        "rpn.head.conv": rpn.hidden,
        "rpn.head.cls_logits": rpn.classifier,
        "rpn.head.bbox_pred": rpn.regressor,
    }
    for name, layer in layers.items():
        yield layer, _kernel(tensors, name, layer), take(tensors, f"{name}.bias", layer.bias.shape)


def _linear(tensors: Tensors, name: str, outputs: int, inputs: int) -> tuple[Any, Any]:
    weight = take(tensors, f"{name}.weight", (outputs, inputs))
    return weight.T, take(tensors, f"{name}.bias", (outputs,))


def _box_head(model: FasterRcnn, tensors: Tensors, order: list[int]) -> Iterator[Assignment]:
    head, (inputs, width) = model.head, model.head.first.kernel.shape
    kernel, bias = _linear(tensors, "roi_heads.box_head.fc6", width, inputs)
    # PyTorch flattens a region by channel first, and we by bin.
    by_bin = kernel.reshape(model.pyramid.width, -1, width).swapaxes(0, 1)
    yield head.first, by_bin.reshape(inputs, width), bias
    yield head.second, *_linear(tensors, "roi_heads.box_head.fc7", width, width)
    kernel, bias = _linear(tensors, CLASSIFIER, len(order), width)
    yield head.classifier, kernel[:, order], bias[order]
    kernel, bias = _linear(tensors, "roi_heads.box_predictor.bbox_pred", 4 * len(order), width)
    columns = np.arange(len(bias)).reshape(-1, 4)[order[1:]].ravel()[: head.regressor.bias.size]
    yield head.regressor, kernel[:, columns], bias[columns]


def load_faster_rcnn_weights(model: FasterRcnn, tensors: Tensors, order: list[int]) -> None:
    """Fills a model whose backbone is frozen. `order` is the file's number for each logit."""
    tensors = {_WRAPPED.sub(r"\1\2", name): tensor for name, tensor in tensors.items()}
    parts = (
        _backbone(model, tensors),
        _convolutions(model, tensors),
        _box_head(model, tensors, order),
    )
    for part in parts:
        for layer, kernel, bias in part:
            layer.kernel.set_value(jax.device_put(kernel))
            layer.bias.set_value(jax.device_put(bias))
