"""What a data set holds, for `jaxvision inspect`."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxvision.data.dataset import Dataset, Example, Problem
from jaxvision.data.letterbox import Letterbox
from jaxvision.data.loading import Splits
from jaxvision.data.pictures import make_folder, write_image
from jaxvision.data.problems import summarize_problems
from jaxvision.errors import UserError
from jaxvision.plots.boxes import contact_sheet, draw_boxes

BAD_PICTURE = "missing or unusable picture (stops training)"


def _picture_problems(dataset: Dataset) -> list[Problem]:
    problems = []
    for example in dataset:
        try:
            example.checked_source()
        except UserError as error:
            problems.append(Problem(BAD_PICTURE, str(error)))
    return problems


def _count(dataset: Dataset) -> dict[str, int]:
    return {
        "images": len(dataset),
        "boxes": len(dataset.column("labels")),
        "background": sum(len(example.labels) == 0 for example in dataset),
        "difficult": int(dataset.column("difficult").sum()),
        "crowd": int(dataset.column("crowd").sum()),
    }


def _spread(values: np.ndarray) -> dict[str, float]:
    quantiles = np.quantile(values, [0, 0.1, 0.5, 0.9, 1]).round(1).tolist()
    return dict(zip(("min", "10%", "median", "90%", "max"), quantiles, strict=True))


def _sizes(datasets: list[Dataset]) -> dict[str, dict[str, float]]:
    images = np.concatenate([dataset.image_sizes() for dataset in datasets])
    boxes = np.concatenate([dataset.column("boxes") for dataset in datasets])
    sizes = {
        "image width": images[:, 1],
        "image height": images[:, 0],
        "box width": boxes[:, 2] - boxes[:, 0],
        "box height": boxes[:, 3] - boxes[:, 1],
    }
    return {name: _spread(values) for name, values in sizes.items() if len(values)}


def _describe(splits: dict[str, Dataset]) -> dict[str, Any]:
    classes = list(dict.fromkeys(name for dataset in splits.values() for name in dataset.classes))
    counts = {
        split: Counter(dataset.classes[label] for label in dataset.column("labels").tolist())
        for split, dataset in splits.items()
    }
    # VOC's trainval only repeats train and val.
    distinct = [dataset for split, dataset in splits.items() if split != "trainval"]
    problems = [p for data in distinct for p in (*data.problems, *_picture_problems(data))]
    return {
        "classes": classes,
        "splits": {split: _count(dataset) for split, dataset in splits.items()},
        "boxes_per_class": {name: {s: counts[s][name] for s in splits} for name in classes},
        "sizes": _sizes(distinct or list(splits.values())),
        "problems": summarize_problems(problems),
    }


def _thumbnail(example: Example, classes: list[str]) -> Image.Image:
    letterbox = Letterbox(example.size, (300, 400))
    image = letterbox.paint(example.checked_source())
    return draw_boxes(image, letterbox.to_canvas(example.boxes), example.labels, classes)


def _draw_sheet(dataset: Dataset, path: Path) -> None:
    shown = np.unique(np.linspace(0, len(dataset) - 1, 16).astype(int))
    make_folder(path.parent)
    write_image(path, contact_sheet([_thumbnail(dataset[i], dataset.classes) for i in shown]))


def inspect_source(source: str, sheet: Path | None = None) -> dict[str, Any]:
    """Counts, sizes and problems. `sheet` gets 16 images from across the first split."""
    splits = Splits(source)
    datasets = {name: splits.read(name) for name in splits.names}
    if sheet:
        _draw_sheet(datasets[splits.names[0]], sheet)
    return {"format": splits.format, **_describe(datasets)}
