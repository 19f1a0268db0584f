"""Writing a data set as COCO or YOLO labels, in a folder that `data.load` reads back."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import yaml

from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.io.folders import files_below, folded, is_image
from jaxvision.data.io.ledger import note_labels
from jaxvision.data.io.outputs import make_folder, write_image
from jaxvision.errors import UserError

LabelFormat = Literal["coco", "yolo"]

_PARTS = {"coco": ("images", "annotations.json"), "yolo": ("images", "labels", "data.yaml")}

_LABEL_SUFFIXES = (".csv", ".json", ".names", ".tsv", ".txt", ".xml", ".yaml", ".yml")
_UNFIT_FOR_A_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]')


def check_label_folder(folder: Path) -> None:
    """Makes the folder, and refuses one where new labels would replace or hide others."""
    make_folder(folder)
    taken = [folder / name for name in ("images", "labels") if os.path.lexists(folder / name)]
    taken = taken or [Path(p) for p in files_below(folder) if p.lower().endswith(_LABEL_SUFFIXES)]
    if taken:
        raise UserError(f"{taken[0]}: labels are never overwritten; choose a new folder for them")


def _image_file(example: Example) -> Path | None:
    source = example.locate()
    return Path(source) if isinstance(source, str | os.PathLike) and is_image(source) else None


def _plain_stem(name: str) -> str:
    """Makes a name that is no path, is not hidden, and that every file system takes."""
    short = _UNFIT_FOR_A_NAME.sub("_", name).encode()[:200].decode(errors="ignore")
    return short.strip().lstrip(".").strip() or "image"


def _distinct_names(names: Iterable[str]) -> list[str]:
    """Appends `-2`, `-3` and so on to repeated names, even those that differ only in case."""
    copies: dict[str, int] = {}
    distinct = []
    for wanted in names:
        name = wanted
        while folded(name) in copies:
            copies[folded(wanted)] += 1
            name = f"{wanted}-{copies[folded(wanted)]}"
        copies[folded(name)] = 1
        distinct.append(name)
    return distinct


def _place_image(example: Example, file: Path | None, target: Path) -> None:
    if file is None:
        write_image(target, example.image)
        return
    try:
        target.symlink_to(file.resolve())
    except OSError:  # Windows and memory cards have no links.
        shutil.copyfile(file, target)


def _place_images(dataset: Dataset, folder: Path) -> list[Path]:
    files = list(map(_image_file, dataset))
    wanted = (file.stem if file else str(e.id) for e, file in zip(dataset, files, strict=True))
    stems, targets = _distinct_names(map(_plain_stem, wanted)), []
    make_folder(folder)
    for example, file, stem in zip(dataset, files, stems, strict=True):
        targets.append(folder / f"{stem}{file.suffix if file else '.png'}")
        _place_image(example, file, targets[-1])
    return targets


def _coco_objects(example: Example, category_ids: list[int]) -> list[dict[str, Any]]:
    columns = example.boxes, example.labels, example.areas, example.crowd.astype(int)
    return [
        {"category_id": category_ids[label], "bbox": [x, y, u - x, v - y], "area": a, "iscrowd": c}
        for (x, y, u, v), label, a, c in zip(*(part.tolist() for part in columns), strict=True)
    ]


def _write_coco(dataset: Dataset, folder: Path, files: list[Path]) -> None:
    keeps_ids, category_ids = all(isinstance(e.id, int) for e in dataset), dataset.category_ids
    images, objects = [], []
    for number, (example, file) in enumerate(zip(dataset, files, strict=True), start=1):
        id, (height, width) = example.id if keeps_ids else number, map(int, example.size)
        name = file.relative_to(folder).as_posix()
        images.append({"id": id, "file_name": name, "width": width, "height": height})
        objects += [{"image_id": id} | item for item in _coco_objects(example, category_ids)]
    classes = zip(category_ids, dataset.classes, strict=True)
    document = {
        "images": images,
        "annotations": [{"id": id} | item for id, item in enumerate(objects, start=1)],
        "categories": [{"id": id, "name": name} for id, name in classes],
    }
    (folder / "annotations.json").write_bytes(msgspec.json.encode(document))


def yolo_rows(example: Example) -> str:
    """Formats an image's boxes as YOLO's rows, clipped to the image and without flags."""
    fractions = np.clip(example.boxes / np.tile(example.size[::-1], 2), 0, 1)
    low, high = fractions[:, :2], fractions[:, 2:]
    rows = zip(example.labels, np.hstack([(low + high) / 2, high - low]).tolist(), strict=True)
    return "".join(f"{label} {' '.join(f'{v:.8f}' for v in row)}\n" for label, row in rows)


def _write_yolo(dataset: Dataset, folder: Path, files: list[Path]) -> None:
    make_folder(folder / "labels")
    for example, file in zip(dataset, files, strict=True):
        (folder / "labels" / f"{file.stem}.txt").write_text(yolo_rows(example))
    # Ultralytics insists on a `val`. Where it is the same as `train`, we hold out a tenth.
    settings = {"train": "images", "val": "images", "names": dict(enumerate(dataset.classes))}
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    (folder / "data.yaml").write_text(text, encoding="utf-8")


def write_labels(dataset: Dataset, folder: str | os.PathLike, format: LabelFormat) -> None:
    """Writes `annotations.json`, or `data.yaml` and `labels`, beside a folder `images`.

    That holds a link to each image's own file, or a PNG of an image that has none.
    """
    writers, folder = {"coco": _write_coco, "yolo": _write_yolo}, Path(folder)
    if format not in writers:
        raise UserError(f"labels are written as {' or '.join(writers)}, not as {format!r}")
    check_label_folder(folder)
    note_labels(folder, _PARTS[format])
    writers[format](dataset, folder, _place_images(dataset, folder / "images"))
