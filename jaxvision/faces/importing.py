"""facenet-pytorch's InceptionResnetV1 as a faces run."""

from typing import Any

from jaxvision.errors import UserError
from jaxvision.faces.defaults import PHOTOGRAPHS
from jaxvision.faces.plan import FacesPlan
from jaxvision.models.faces.facenet import (
    EMBEDDING_SIZE,
    FACENET,
    IMAGE_SIZE,
    FaceNet,
    load_facenet_weights,
)
from jaxvision.models.weights import Tensors

# Only the fields in `FacesPlan.NETWORK` matter, for a run that fine-tunes derives the others anew.
_PLAN = FacesPlan(
    drawings=False,
    image_size=IMAGE_SIZE,
    backbone=FACENET,
    stages=4,
    embedding_size=EMBEDDING_SIZE,
    people=0,
    loss="semi_hard",
    margin=0.0,
    arcface_scale=0.0,
    difference="absolute",
    people_per_batch=0,
    images_per_person=0,
    learning_rate=0.0,
    augmentation=PHOTOGRAPHS.augmentation,
)


def recognises(tensors: Tensors) -> bool:
    return {"conv2d_1a.conv.weight", "last_linear.weight", "last_bn.weight"} <= tensors.keys()


def convert(
    tensors: Tensors, classes: list[str] | None
) -> tuple[FacesPlan, FaceNet, dict[str, Any]]:
    """The figures are empty: a threshold can only come from the user's own people."""
    if classes is not None:
        raise UserError("a face model has no classes; drop --classes")
    model = FaceNet()
    load_facenet_weights(model, tensors)
    return _PLAN, model, {}
