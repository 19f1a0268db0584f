"""Flax NNX networks and their pretrained weights."""

from jaxvision.models.backbones import Backbone, pretrained_weights
from jaxvision.models.layers import ConvNorm, freeze
from jaxvision.models.locator import LandmarkNet, Localizer
from jaxvision.models.neck import Neck
from jaxvision.models.painter import Painter
from jaxvision.models.pyramid import FeaturePyramid
from jaxvision.models.rcnn import FasterRcnn, FastRcnn, Rcnn
from jaxvision.models.region_heads import BoxHead, ProposalNetwork
from jaxvision.models.siamese import ClassCentres, PairHead, Siamese
from jaxvision.models.sliding import SlidingClassifier, dense_to_convolutions
from jaxvision.models.vgg import Vgg
from jaxvision.models.vgg_weights import load_vgg
from jaxvision.models.yolo import Yolo

__all__ = [
    "Backbone",
    "BoxHead",
    "ClassCentres",
    "ConvNorm",
    "FastRcnn",
    "FasterRcnn",
    "FeaturePyramid",
    "LandmarkNet",
    "Localizer",
    "Neck",
    "Painter",
    "PairHead",
    "ProposalNetwork",
    "Rcnn",
    "Siamese",
    "SlidingClassifier",
    "Vgg",
    "Yolo",
    "dense_to_convolutions",
    "freeze",
    "load_vgg",
    "pretrained_weights",
]
