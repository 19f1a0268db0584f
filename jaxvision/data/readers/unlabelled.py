"""A folder of pictures without labels."""

from functools import partial
from pathlib import Path

from jaxvision.data.dataset import Dataset, Example
from jaxvision.data.files import Folder
from jaxvision.data.images import image_size
from jaxvision.data.readers.columns import Picture, dataset_of
from jaxvision.data.readers.source import Source, lazily
from jaxvision.errors import UserError


def picture_at(image: str, id: str) -> Picture:
    return Picture(id, image, partial(Path, image), image_size(image))


def without_objects(image: Path, id: str) -> Example:
    return Example.of(**picture_at(str(image), id)._asdict(), boxes=[], labels=[])


def _read(folder: Folder, images: list[str]) -> Dataset:
    ids = (Path(image).relative_to(folder.root).as_posix() for image in images)
    return dataset_of([(picture, []) for picture in map(picture_at, images, ids)], "xyxy")


def open_folder(folder: Folder) -> Source:
    if not folder.images:
        raise UserError(f"{folder.root}: there are no pictures in this folder")
    splits = folder.by_split(folder.images, names_count=False)
    return Source("pictures", lazily(partial(_read, folder), splits), declares_classes=True)
