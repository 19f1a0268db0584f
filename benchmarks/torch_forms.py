"""What a PyTorch user would call or write for the small ops and losses."""

from typing import Any

import torch
import torchvision
from pytorch_metric_learning.losses import ArcFaceLoss
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder, Matcher

_CODER = BoxCoder((1.0,) * 4)


def convert_boxes(boxes: Any) -> Any:
    return torchvision.ops.box_convert(boxes, "xyxy", "cxcywh")


def box_area(boxes: Any) -> Any:
    return torchvision.ops.box_area(boxes)


def clip_boxes(boxes: Any) -> Any:
    return torchvision.ops.clip_boxes_to_image(boxes, (480, 640))


def box_iou(a: Any, b: Any) -> Any:
    return torchvision.ops.generalized_box_iou(a, b)


def iou_loss(a: Any, b: Any) -> Any:
    return torchvision.ops.generalized_box_iou_loss(a, b)


def encode_deltas(boxes: Any, references: Any) -> Any:
    return _CODER.encode_single(boxes, references)


def decode_deltas(deltas: Any, references: Any) -> Any:
    return _CODER.decode_single(deltas, references)


def match_regions(regions: Any, boxes: Any, _: Any) -> Any:
    return Matcher(0.5, 0.5)(torchvision.ops.box_iou(boxes, regions))


def l2_normalize(x: Any) -> Any:
    return functional.normalize(x)


def squared_distances(a: Any, b: Any) -> Any:
    return (a - b).square().sum(-1)


def pairwise_squared_distances(a: Any, b: Any) -> Any:
    return torch.cdist(a, b).square()


def triplet_loss(*triplet: Any) -> Any:
    return functional.triplet_margin_with_distance_loss(
        *triplet, distance_function=squared_distances, margin=0.2, reduction="none"
    )


def contrastive_loss(a: Any, b: Any, same: Any) -> Any:
    distance = functional.pairwise_distance(a, b)
    return torch.where(same, distance, (1 - distance).relu()).square() / 2


def pair_features(a: Any, b: Any) -> Any:
    return (a - b).abs()


def pair_classifier_loss(a: Any, b: Any, same: Any, weights: Any) -> Any:
    logits = pair_features(a, b) @ weights
    return functional.binary_cross_entropy_with_logits(logits, same.float(), reduction="none")


_ARCFACE: dict[tuple, Any] = {}


def arcface_loss(embeddings: Any, labels: Any, centres: Any) -> Any:
    if centres.shape not in _ARCFACE:
        _ARCFACE[centres.shape] = loss = ArcFaceLoss(*centres.shape, margin=28.6479, scale=64)
        loss.W = torch.nn.Parameter(centres.T.contiguous(), requires_grad=False)
    return _ARCFACE[centres.shape](embeddings, labels.long()) * len(labels)


def gram_matrix(features: Any) -> Any:
    rows = features.flatten(0, 1)
    return rows.T @ rows / len(rows)


def content_loss(features: Any, target: Any) -> Any:
    return functional.mse_loss(features, target) / 4


def weighted_style_loss(features: Any, target: Any) -> Any:
    layers = features, features[::2, ::2]
    return sum(functional.mse_loss(gram_matrix(layer), target) for layer in layers) / 8


def style_transfer_loss(content: Any, style: Any) -> Any:
    return content + 100 * style


def total_variation(image: Any) -> Any:
    return (image.diff(dim=0).square().sum() + image.diff(dim=1).square().sum()) / image.numel()
