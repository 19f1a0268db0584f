"""Flax NNX networks and their pretrained weights."""

from jaxvision.models.backbones import Backbone, pretrained_weights
from jaxvision.models.layers import ConvNorm, freeze
from jaxvision.models.neck import Neck
from jaxvision.models.yolo import Yolo

__all__ = [
    "Backbone",
    "ConvNorm",
    "Neck",
    "Yolo",
    "freeze",
    "pretrained_weights",
]
