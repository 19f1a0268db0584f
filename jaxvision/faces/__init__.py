"""The faces task: verification and recognition from one example."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxvision.config.detection import PredictConfig
from jaxvision.errors import UserError
from jaxvision.faces.embedder import Embedder, Face, FacesSpec
from jaxvision.faces.evaluation import evaluate
from jaxvision.faces.gallery import Gallery
from jaxvision.faces.grouping import group
from jaxvision.faces.pair_classifier import fit_pair_classifier
from jaxvision.faces.recipe import make_recipe
from jaxvision.faces.recognizer import Recognizer, compare
from jaxvision.faces.validation import recalibrate
from jaxvision.training import train

__all__ = [
    "Embedder",
    "Face",
    "FacesSpec",
    "Gallery",
    "Recognizer",
    "compare",
    "evaluate",
    "fit_pair_classifier",
    "group",
    "load",
    "make_recipe",
    "predict",
    "recalibrate",
    "train",
]


load = FacesSpec.load


def predict(
    embedder: Embedder, images: list[str], outputs: list[Path] | None, config: PredictConfig
) -> Iterator[dict[str, Any] | UserError]:
    """Does `jaxvision predict`, which gives each image's embedding."""
    if outputs:
        raise UserError("a faces run gives embeddings and draws nothing; drop --out")
    for image, result in zip(images, embedder.stream(images), strict=True):
        if isinstance(result, UserError):
            yield result
        else:
            yield {"image": image, "embedding": tuple(result.tolist())}
