"""Flax NNX networks and their pretrained weights."""

from jaxvision.models.backbones import Backbone, pretrained_weights
from jaxvision.models.detection.detr import Detr
from jaxvision.models.detection.fpn import FeaturePyramid, Neck
from jaxvision.models.detection.heads import BoxHead, ProposalNetwork
from jaxvision.models.detection.rcnn import FasterRcnn, FastRcnn, Rcnn
from jaxvision.models.detection.yolo import Yolo
from jaxvision.models.faces.siamese import ClassCentres, PairHead, Siamese
from jaxvision.models.layers import ConvNorm, freeze
from jaxvision.models.locator import LandmarkNet, Localizer
from jaxvision.models.sliding import SlidingClassifier, dense_to_convolutions
from jaxvision.models.style import Painter
from jaxvision.models.vgg import Vgg, load_vgg

__all__ = [
    "Backbone",
    "BoxHead",
    "ClassCentres",
    "ConvNorm",
    "Detr",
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
