"""The pretrained `sface` as a faces run."""

from pathlib import Path
from typing import Any

from jaxvision.faces.calibration import Calibration
from jaxvision.faces.embedder import FacesSpec
from jaxvision.models.faces.sface import (
    EMBEDDING_SIZE,
    IMAGE_SIZE,
    SFACE,
    SFace,
    load_sface_weights,
)
from jaxvision.models.layers import blank
from jaxvision.models.weights import read_onnx

_SPEC = FacesSpec(
    backbone=SFACE, image_size=IMAGE_SIZE, embedding_size=EMBEDDING_SIZE, aligned=True
)
_CALIBRATION = Calibration(
    false_accept_rate=0.005,
    threshold=1.358,
    threshold_decay=0.0437,
    positive_distance=0.648,
    positive_deviation=0.194,
)
"""What `faces calibrate` measures on four LFW photographs each of 200 people outside `DevTest`."""


def convert_published(path: Path) -> tuple[FacesSpec, SFace, dict[str, Any]]:
    with blank(True):
        model = _SPEC.build_model()
    load_sface_weights(model, read_onnx(path))
    return _SPEC, model, _CALIBRATION._asdict()
