"""The faces task: verification and recognition from one example."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxvision import training
from jaxvision.config.detection import PredictConfig
from jaxvision.errors import UserError
from jaxvision.faces.alignment import COPY, OpenAligner
from jaxvision.faces.calibration import read_calibration
from jaxvision.faces.embedder import Embedder
from jaxvision.faces.evaluation import evaluate
from jaxvision.faces.fitting import train
from jaxvision.faces.gallery import Gallery
from jaxvision.faces.pair_classifier import fit_pair_classifier
from jaxvision.faces.plan import FacesPlan
from jaxvision.faces.recognizer import Recognizer
from jaxvision.faces.validation import recalibrate
from jaxvision.run import Run

__all__ = [
    "Embedder",
    "Gallery",
    "Recognizer",
    "evaluate",
    "fit_pair_classifier",
    "load",
    "predict",
    "recalibrate",
    "train",
]


def load(run: Run, open_aligner: OpenAligner | None = None) -> Embedder:
    if run.task != "faces":
        raise UserError(f"{run.folder}: this is a {run.task} run, and not one of `train faces`")
    plan = run.read_plan(FacesPlan)
    if plan.aligned and open_aligner is None:
        raise UserError(f"{run.folder}: this run aligns faces, so open it with `jaxvision.load`")
    align = open_aligner(run.folder / COPY) if open_aligner and plan.aligned else None
    embedder = Embedder(training.restore(run.folder, plan.build_model()), plan, align)
    validated = training.best_figures(run.folder)
    embedder.calibration = read_calibration(run.folder, embedder.fingerprint, validated)
    return embedder


def predict(
    embedder: Embedder, images: list[str], pictures: list[Path] | None, config: PredictConfig
) -> Iterator[dict[str, Any] | UserError]:
    if pictures:
        raise UserError("a faces run gives embeddings and draws nothing; drop --out")
    for image, result in zip(images, embedder.stream(images), strict=True):
        if isinstance(result, UserError):
            yield result
        else:
            yield {"image": image, "embedding": tuple(result.tolist())}
