"""Scoring landmarks: `jaxvision evaluate`, and validation during training."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision import metrics
from jaxvision.console import say
from jaxvision.data import PointCanvases, Subjects, SubjectSplits, read_image
from jaxvision.data.backgrounds import background_crops
from jaxvision.data.io.outputs import write_image
from jaxvision.inference import Prepared
from jaxvision.landmarks.predictor import SCORE_THRESHOLD, Landmarker
from jaxvision.plots.overlays import contact_sheet, draw_points
from jaxvision.run import Run
from jaxvision.training.leakage import Leakage

_WORST = 16


class HeldOut:
    """Subjects to score on, and crops of their images that miss them."""

    def __init__(self, subjects: Subjects, canvas: tuple[int, int]) -> None:
        self.subjects, self._canvases = subjects, PointCanvases(subjects, canvas)
        self._canvases.preload()
        self.crops = list(background_crops(subjects.examples(), subjects.sizes(), canvas))

    def measure(self, landmarker: Landmarker) -> tuple[dict[str, float], np.ndarray, np.ndarray]:
        """Gives the metrics, and the points and errors that they come from."""
        canvases, subjects = self._canvases, self.subjects
        prepared = (
            Prepared(canvases[i].images, canvases.letterbox(i)) for i in range(len(subjects))
        )
        points, scores, _ = map(np.array, zip(*landmarker.stream_prepared(prepared), strict=True))
        errors = metrics.point_errors(
            points, subjects.points(), landmarker.anatomy.lengths(subjects)
        )
        of_crops = np.array([found.score for found in landmarker(self.crops)])
        presence = metrics.presence_accuracy(scores, of_crops, SCORE_THRESHOLD)
        return metrics.landmark_scores(errors) | {"presence_accuracy": presence}, points, errors


def _draw_worst(path: Path, subjects: Subjects, points: np.ndarray, errors: np.ndarray) -> None:
    tiles = [
        draw_points(read_image(subjects[i].source()), points[i], subjects[i].points, at_least=192)
        for i in np.argsort(-np.nanmean(errors, axis=1))[:_WORST]
    ]
    tiles[0].thumbnail((384, 384))  # The first sets the size of all.
    write_image(path, contact_sheet(tiles))
    say(f"Wrote {path}")


def _per_point(names: list[str], errors: np.ndarray) -> dict[str, dict[str, Any]]:
    labelled = {name: e[np.isfinite(e)] for name, e in zip(names, errors.T, strict=True)}
    return {n: {"labelled": len(e), "nme": float(e.mean())} for n, e in labelled.items() if len(e)}


def _open_splits(run: Run, source: Any) -> SubjectSplits:
    """Opens a source. The run's `--images` serve for other data only if that has none."""
    images = Path(folder) if (folder := run.settings.get("images")) else None
    if run.is_own_data(source):
        return SubjectSplits(source, images)
    return SubjectSplits(source, spare=images)


def evaluate(landmarker: Landmarker, run: Run, source: Any, split: str | None) -> dict[str, Any]:
    """Scores a split, and draws its worst subjects into the run."""
    leakage = Leakage(run, partial(_open_splits, run), source)
    split, subjects, overlap = leakage.for_evaluation(split)
    subjects = subjects.with_names(
        landmarker.names, source if isinstance(source, str) else "the given data"
    )
    held_out = HeldOut(subjects, landmarker.canvas)
    measured, points, errors = held_out.measure(landmarker)
    if folder := run.evaluation_folder(source, split):
        _draw_worst(folder / "worst.png", subjects, points, errors)
    return {
        "split": split,
        "images": len(subjects),
        **overlap,
        "backgrounds": len(held_out.crops),
        "measured_by": landmarker.anatomy.describe_lengths(subjects),
        **measured,
        "per_point": _per_point(landmarker.names, errors),
    }
