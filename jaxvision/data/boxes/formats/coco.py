"""COCO JSON: one file for each split."""

import mmap
import re
from collections import Counter
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jaxvision.data.boxes import Dataset, areas_of
from jaxvision.data.boxes.columns import (
    ImageInfo,
    around_rotated,
    as_one_split,
    describe_image,
    examples_of,
    parse_column,
    turned_images,
)
from jaxvision.data.io.folders import Folder, as_prefix
from jaxvision.data.io.limits import check_file_size
from jaxvision.data.io.text import File, class_name, read_json, read_start
from jaxvision.data.splits import NoLabelsError, Source, lazily
from jaxvision.errors import UserError

_OPENING = re.compile(rb'\W*\{\s*"(info|licenses|categories|images|annotations|type)"')


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | float | None = None
    attributes: Any = None
    """CVAT notes a box's rotation here, and leaves `bbox` as it was before it was turned."""


class _Category(msgspec.Struct):
    id: int
    name: str | None = None
    supercategory: Any = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] | None = None


def index_by_id(wanted: list, known: list, where: str, what: str) -> np.ndarray:
    """Finds the place of each wanted id among the known ones. 7, "7" and "007" are one id."""
    places: dict = {str(id).lstrip("0"): place for place, id in enumerate(known)}
    places |= {id: place for place, id in enumerate(known)}
    found = np.fromiter(map(places.get, wanted, repeat(-1)), np.int32, len(wanted))
    for index in np.flatnonzero(found < 0):
        found[index] = places.get(str(wanted[index]).lstrip("0"), -1)
        if found[index] < 0:
            raise UserError(f"{where}[{index}]: there is no {what} with id {wanted[index]!r}")
    return found


def corners_of(bboxes: list) -> np.ndarray:
    """Converts `xywh` to `xyxy`, in float64 so that scores equal COCO's to the last digit."""
    boxes = np.fromiter(chain.from_iterable(bboxes), np.float64, 4 * len(bboxes)).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def _refuse_repeats(ids: list, path: Path, what: str) -> None:
    for id, count in Counter(map(str, ids)).items():
        if count > 1:
            raise UserError(f"{path}: {what}: the id {id} is used {count} times")


def _boxes(notes: list[_Annotation], where: str) -> np.ndarray:
    extras = (note.attributes for note in notes)
    angles = [(isinstance(extra, dict) and extra.get("rotation")) or 0 for extra in extras]
    degrees = parse_column(angles, lambda row: f"{where}[{row}]", "the rotation")
    return around_rotated(corners_of([note.bbox for note in notes]), degrees)


def _columns(
    notes: list[_Annotation], images: list[_Image], path: Path, category_ids: list[int]
) -> dict[str, np.ndarray]:
    where = f"{path}: annotations"
    image = index_by_id([n.image_id for n in notes], [i.id for i in images], where, "image")
    boxes, areas = _boxes(notes, where), np.array([n.area or 0 for n in notes], np.float64)
    return {
        "image": image,
        "boxes": boxes,
        "labels": index_by_id([n.category_id for n in notes], category_ids, where, "category"),
        "crowd": np.array([bool(n.iscrowd) for n in notes], bool),
        "areas": np.where(areas > 0, areas, areas_of(boxes)),
    }


def _class_names(categories: list[_Category]) -> list[str]:
    names = [class_name(category.name or "") or str(category.id) for category in categories]
    last_id = dict(zip(names, (category.id for category in categories), strict=True))
    return [
        n if last_id[n] == c.id else f"{n} ({c.id})" for n, c in zip(names, categories, strict=True)
    ]


def _image(folder: Folder, path: Path, image: _Image) -> ImageInfo:
    place = f": image {image.id}"
    locate, origin = partial(folder.require_image, image.file_name, path, place), f"{path}{place}"
    return describe_image(image.id, origin, locate, image.height, image.width)


def _without_parents(categories: list[_Category], notes: list[_Annotation]) -> list[_Category]:
    """Drops a category that has no box and only stands above others, as Roboflow's first does."""
    used = {note.category_id for note in notes}
    above = Counter(c.supercategory for c in categories if isinstance(c.supercategory, str))
    names = Counter(category.name for category in categories)

    def is_parent(c: _Category) -> bool:
        has_children = bool(c.name) and above[c.name or ""] > (c.supercategory == c.name)
        return has_children or (c.id == 0 and bool(c.name) and names[c.name] > 1)

    return [category for category in categories if category.id in used or not is_parent(category)]


def _read(folder: Folder, files: list[Path]) -> Dataset:
    path, *others = files
    if others:
        raise UserError(f"{path} and {others[0]} both label one split; name the file to use")
    file = read_json(path, _File)
    if (notes := file.annotations) is None:
        raise NoLabelsError(f"{path}: it has no `annotations`")
    _refuse_repeats([category.id for category in file.categories], path, "categories")
    _refuse_repeats([image.id for image in file.images], path, "images")
    categories = sorted(_without_parents(file.categories, notes), key=lambda category: category.id)
    ids = [category.id for category in categories]
    columns = _columns(notes, file.images, path, ids)
    infos = [_image(folder, path, image) for image in file.images]
    return Dataset(
        examples_of(infos, **columns), _class_names(categories), ids, turned_images(infos)
    )


def _is_whole(path: Path) -> bool:
    try:
        read_json(path, msgspec.Raw)
    except UserError:
        return False
    return True


def holds_labels(file: File) -> bool:
    """Tells whether a file has COCO's two lists, or opens as COCO does and is cut off."""
    if not (path := Path(file)).is_file() or not (start := read_start(path)):
        return False
    check_file_size(path, path.stat().st_size)
    with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for encoding in ("utf-8", "utf-16-le"):
            images, annotations = (key.encode(encoding) for key in ('"images"', '"annotations"'))
            if data.find(images) >= 0 and data.rfind(annotations) >= 0:
                return True
    return bool(_OPENING.match(start)) and not _is_whole(path)


def recognise(folder: Folder) -> Source | None:
    instances = [p for p in folder.with_suffix(".json") if p.name.lower().startswith("instances")]
    # Beside those, the official download has captions and keypoints for the same images.
    homes = tuple(as_prefix(path.parent) for path in instances)

    def is_elsewhere(path: str) -> bool:
        return not path.startswith(homes) and holds_labels(path)

    others = filter(is_elsewhere, folder.likely(is_elsewhere, ".json"))
    if not (files := [*instances, *map(Path, others)]):
        return None
    splits = folder.by_split(files, names_count=True)
    return Source("coco", lazily(partial(_read, folder), splits), declares_classes=True)


def open_file(path: Path, folder: Folder) -> Source:
    splits = as_one_split(path)
    return Source("coco", lazily(partial(_read, folder), splits), declares_classes=True)
