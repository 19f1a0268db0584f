"""Scoring detections against a data set, and COCO results files. This needs no network."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from jaxvision import metrics
from jaxvision.data.boxes import Dataset
from jaxvision.data.boxes.formats.coco import corners_of, index_by_id
from jaxvision.data.boxes.splits import Splits
from jaxvision.data.io.text import read_json
from jaxvision.errors import UserError
from jaxvision.metrics import Found
from jaxvision.metrics.detection import RECALLS, detection_cap


class _Result(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float


def read_results(path: Path, dataset: Dataset) -> Found:
    results, where = read_json(path, list[_Result]), f"{path}: results"
    image_ids, category_ids = [r.image_id for r in results], [r.category_id for r in results]
    boxes, scores = corners_of([r.bbox for r in results]), np.array([r.score for r in results])
    sound = np.isfinite(boxes.sum(axis=1) + scores) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    if not sound.all():
        raise UserError(f"{where}[{sound.argmin()}]: a size is negative or a value is not finite")
    return Found(
        image=index_by_id(image_ids, [e.id for e in dataset], where, "labelled image"),
        boxes=boxes,
        labels=index_by_id(category_ids, dataset.category_ids, where, "labelled category"),
        scores=scores,
    )


def write_results(path: Path, dataset: Dataset, found: Found) -> None:
    """Uses the source's own image and category ids."""
    category_ids = dataset.category_ids
    results = [
        _Result(dataset[image].id, category_ids[label], (x1, y1, x2 - x1, y2 - y1), score)
        for image, (x1, y1, x2, y2), label, score in zip(*(c.tolist() for c in found), strict=True)
    ]
    path.write_bytes(msgspec.json.encode(results))


class Scores(NamedTuple):
    figures: dict[str, Any]
    """COCO's twelve, VOC's two, `max_detections` and `per_class`."""
    precision50: dict[str, np.ndarray]
    best_threshold: float | None


def _rank_by_id(dataset: Dataset) -> np.ndarray:
    """COCO's evaluator breaks ties between equal scores by image id."""
    ids = [(isinstance(example.id, str), example.id) for example in dataset]
    return np.argsort(sorted(range(len(ids)), key=ids.__getitem__))


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def ground_truth(dataset: Dataset) -> metrics.Truth:
    """Joins the objects of all images into one table, which names an image by its index."""
    columns = {name: dataset.column(name) for name in metrics.Truth._fields[1:]}
    return metrics.Truth(dataset.image_of_each_object(), **columns)


def score_detections(dataset: Dataset, found: metrics.Found) -> Scores:
    """`found` names images by their index in `dataset`, and classes by its labels."""
    rank, labels = _rank_by_id(dataset), range(len(dataset.classes))
    truth = ground_truth(dataset)._replace(image=rank[dataset.image_of_each_object()])
    found = found._replace(image=rank[found.image])
    coco = metrics.coco_scores(truth, found, max(1, len(labels)))
    matches = metrics.match_detections(truth, found)
    voc = [metrics.voc_ap(matches, label) for label in labels]
    voc11 = [metrics.voc_ap(matches, label, eleven_point=True) for label in labels]
    counts = np.bincount(truth.labels[~truth.crowd], minlength=len(labels)).tolist()
    present = {name: label for label, name in enumerate(dataset.classes) if counts[label]}
    per_class = {
        name: {"objects": counts[label], **coco.per_class[label], "voc_ap": voc[label]}
        for name, label in present.items()
    }
    more = {"voc_ap": _mean(voc), "voc_ap11": _mean(voc11), "max_detections": detection_cap(truth)}
    return Scores(
        coco.figures | more | {"per_class": per_class},
        {name: coco.precision50[label] for name, label in present.items()},
        metrics.best_f1_threshold(matches),
    )


def draw_precision_recall(scores: Scores, path: Path) -> None:
    from jaxvision.plots.charts import Chart, save_charts  # Matplotlib loads slowly.

    per_class = scores.figures["per_class"]
    commonest = sorted(per_class, key=lambda name: -per_class[name]["objects"])[:9]
    curves = {
        f"{name} ({per_class[name]['ap50']:.3f})": scores.precision50[name] for name in commonest
    }
    if len(per_class) > 1:
        mean = np.mean(list(scores.precision50.values()), axis=0)
        curves[f"all classes ({scores.figures['ap50']:.3f})"] = mean
    lines = {name: (RECALLS, precision) for name, precision in curves.items()}
    limits = {"xlim": (0, 1), "ylim": (0, 1.02)}
    save_charts(
        path, Chart("Precision and recall at IoU 0.5", "recall", "precision", lines, limits)
    )


def score_results(
    truth: str, results: Path, split: str | None = None, curves: Path | None = None
) -> dict[str, Any]:
    """The figures of a COCO results file, as `jaxvision score` prints them."""
    _, dataset = Splits(truth).for_evaluation(split, trained_on=False)
    scores = score_detections(dataset, read_results(results, dataset))
    if curves:
        draw_precision_recall(scores, curves)
    return scores.figures
