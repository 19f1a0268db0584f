"""facenet-pytorch's InceptionResnetV1 as a faces run."""

from typing import Any

from jaxvision.errors import UserError
from jaxvision.faces.embedder import FacesSpec
from jaxvision.models.faces.facenet import (
    EMBEDDING_SIZE,
    FACENET,
    IMAGE_SIZE,
    FaceNet,
    torch_names,
)
from jaxvision.models.weights import Tensors, load_weights

_SPEC = FacesSpec(backbone=FACENET, image_size=IMAGE_SIZE, embedding_size=EMBEDDING_SIZE)


def recognises(tensors: Tensors) -> bool:
    return {"conv2d_1a.conv.weight", "last_linear.weight", "last_bn.weight"} <= tensors.keys()


def convert(
    tensors: Tensors, classes: list[str] | None
) -> tuple[FacesSpec, FaceNet, dict[str, Any]]:
    """Gives the spec and the network. A threshold can only come from the user's own people."""
    if classes is not None:
        raise UserError("a face model has no classes; drop --classes")
    model = FaceNet()
    load_weights(torch_names(model), tensors)
    return _SPEC, model, {}
