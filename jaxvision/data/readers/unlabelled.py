"""A folder of pictures without labels."""

from functools import partial
from pathlib import Path

from jaxvision.data.dataset import Dataset, Example
from jaxvision.data.files import Folder
from jaxvision.data.images import image_size
from jaxvision.data.readers.source import Source, lazily
from jaxvision.errors import UserError


def without_objects(image: Path, id: str) -> Example:
    size = image_size(image)
    return Example.of(
        id=id, origin=str(image), locate=lambda: image, size=size, boxes=[], labels=[]
    )


def _read(folder: Folder, images: list[Path]) -> Dataset:
    return Dataset([without_objects(p, p.relative_to(folder.root).as_posix()) for p in images], [])


def open_folder(folder: Folder) -> Source:
    if not folder.images:
        raise UserError(f"{folder.root}: there are no pictures in this folder")
    splits = folder.by_split(folder.images, names_count=False)
    return Source("pictures", lazily(partial(_read, folder), splits), declares_classes=True)
