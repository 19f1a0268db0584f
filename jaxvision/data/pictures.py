"""The pictures that a command is given, and the files that it writes for them."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from jaxvision.data.files import is_image, walk
from jaxvision.errors import UserError


def list_pictures(inputs: list[str]) -> list[str]:
    """The files as given, and in place of each folder the pictures below it."""
    if not inputs:
        raise UserError("name at least one picture or folder")
    pictures = []
    for given in inputs:
        if not Path(given).exists():
            raise UserError(f"{given}: no such file or folder")
        if not Path(given).is_dir():
            pictures.append(given)
            continue
        found = [path.relative_to(given) for path in walk(Path(given)) if is_image(path)]
        if not found:
            raise UserError(f"{given}: there are no pictures in this folder")
        pictures += [os.path.join(given, path) for path in found]  # noqa: PTH118 (keeps "./")
    return pictures


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: cannot make this folder: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise UserError(f"{folder}: cannot write to this folder")


def output_paths(pictures: list[str], folder: Path) -> list[Path]:
    """A file in `folder` for each picture, under its own name. No two clash, none is an input."""
    inputs = {Path(picture).resolve() for picture in pictures}
    paths: dict[str, Path] = {}
    for picture in map(Path, pictures):
        suffix = picture.suffix if picture.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"
        path, copy = folder / f"{picture.stem}{suffix}", 1
        while path.name.casefold() in paths:
            copy += 1
            path = folder / f"{picture.stem}-{copy}{suffix}"
        if path.resolve() in inputs:
            raise UserError(
                f"{path}: this is an input and would be overwritten; choose another --out"
            )
        paths[path.name.casefold()] = path
    make_folder(folder)
    return list(paths.values())


def write_image(path: Path, image: np.ndarray | Image.Image) -> None:
    picture = image if isinstance(image, Image.Image) else Image.fromarray(image)
    try:
        picture.save(path, quality=95)
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: cannot write the picture: {error}") from None
