"""Flax NNX networks and their pretrained weights."""

from jaxvision.models.backbones import Backbone, pretrained_weights
from jaxvision.models.layers import ConvNorm, freeze
from jaxvision.models.neck import Neck
from jaxvision.models.painter import Painter
from jaxvision.models.siamese import ClassCentres, PairHead, Siamese
from jaxvision.models.vgg import Vgg
from jaxvision.models.vgg_weights import load_vgg
from jaxvision.models.yolo import Yolo

__all__ = [
    "Backbone",
    "ClassCentres",
    "ConvNorm",
    "Neck",
    "Painter",
    "PairHead",
    "Siamese",
    "Vgg",
    "Yolo",
    "freeze",
    "load_vgg",
    "pretrained_weights",
]
