"""What `jaxvision predict` found, as labels to correct or to train on."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.io.images import image_size
from jaxvision.data.io.ledger import LEDGER, note_labels
from jaxvision.data.io.video import is_video
from jaxvision.data.writers import LabelFormat, check_label_folder, write_labels
from jaxvision.errors import UserError


def _example(number: int, result: dict[str, Any], classes: list[str]) -> Example:
    return Example.of(
        id=number,
        origin=result["image"],
        locate=partial(str, result["image"]),
        size=image_size(result["image"]),
        boxes=[found["box"] for found in result["detections"]],
        labels=[classes.index(found["label"]) for found in result["detections"]],
    )


def check_labelling(predictor: Any, images: list[str], folder: Path) -> None:
    if not hasattr(predictor, "classes"):
        raise UserError("this run finds no boxes to write as labels; drop --labels")
    if video := next(filter(is_video, images), None):
        raise UserError(f"{video}: --labels needs images; --json gives the boxes of each frame")
    check_label_folder(folder)


def _write_whole(dataset: Dataset, folder: Path, format: LabelFormat) -> None:
    """Half a data set would look like labels to protect, and the next try would be refused."""
    with TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        write_labels(dataset, draft, format)
        check_label_folder(folder)
        parts = [part for part in Path(draft).iterdir() if part.name != LEDGER]
        note_labels(folder, [part.name for part in parts])
        for part in parts:
            part.rename(folder / part.name)


def writing_labels(
    results: Iterable[dict[str, Any]], classes: list[str], folder: Path, format: LabelFormat
) -> Iterator[dict[str, Any]]:
    """Passes the results on, and after the last writes them all."""
    examples = []
    for number, result in enumerate(results, start=1):
        examples.append(_example(number, result, classes))
        yield result
    if examples:
        _write_whole(Dataset(examples, classes), folder, format)
