"""The images that a command is given, and the files that it writes for them."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from jaxvision.data.io.folders import is_image, walk
from jaxvision.data.io.video import is_video
from jaxvision.errors import UserError

_LEDGER = ".jaxvision-results"
"""In a folder of results, the names that we wrote. Any other file there is the user's own."""


def _earlier_results(folder: Path) -> set[str]:
    ledger = folder / _LEDGER
    return set(os.fsdecode(ledger.read_bytes()).split("\0")) if ledger.is_file() else set()


def _images_below(folder: Path, out: Path | None) -> list[Path]:
    found = [path.relative_to(folder) for path in walk(folder) if is_image(path)]
    if out is None or folder.resolve() not in out.resolve().parents:
        return found
    inside, results = out.resolve().relative_to(folder.resolve()), _earlier_results(out)
    return [path for path in found if path.parent != inside or path.name not in results]


def list_images(inputs: list[str], out: Path | None = None) -> list[str]:
    """The files as given, and in place of each folder the images below it.

    Where `out` lies inside such a folder, the earlier results in it are passed over.
    """
    if not inputs:
        raise UserError("name at least one image or folder")
    pictures = []
    for given in inputs:
        if not Path(given).exists():
            raise UserError(f"{given}: no such file or folder")
        if not Path(given).is_dir():
            pictures.append(given)
            continue
        found = _images_below(Path(given), out)
        if not found:
            raise UserError(f"{given}: there are no images in this folder")
        pictures += [os.path.join(given, path) for path in found]  # noqa: PTH118 (keeps "./")
    return pictures


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: cannot make this folder: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise UserError(f"{folder}: cannot write to this folder")


def _identity(path: Path) -> object:
    """The same for all names of one file, links included."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def _check_writable(outputs: list[Path], inputs: list[Path]) -> None:
    taken = dict.fromkeys(map(_identity, inputs), "is an input and would be overwritten")
    for path in outputs:
        if _identity(path) in taken:
            raise UserError(f"{path}: this {taken[_identity(path)]}; choose another name")
        if path.exists() and not os.access(path, os.W_OK):
            raise UserError(f"{path}: cannot write to this file")
        taken[_identity(path)] = "would be written twice"
    for folder in {path.parent for path in outputs}:
        make_folder(folder)


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Makes sure that each image can be written, and replaces neither an input nor another."""
    for path in outputs:
        if path.is_dir() or not is_image(path):
            raise UserError(f"{path}: name an image file, ending in .png or .jpg, for instance")
    _check_writable(outputs, inputs)


def _claim(folder: Path, names: list[str]) -> None:
    earlier = _earlier_results(folder)
    for name in names:
        if name not in earlier and os.path.lexists(folder / name):
            raise UserError(
                f"{folder / name}: this is not an earlier result and would be overwritten; "
                "move it, or choose another --out"
            )
    with (folder / _LEDGER).open("ab") as ledger:
        ledger.writelines(os.fsencode(f"{name}\0") for name in names if name not in earlier)


def _result_suffix(given: Path) -> str:
    if is_video(given):
        return ".mp4"
    return given.suffix if given.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"


def output_paths(pictures: list[str], folder: Path) -> list[Path]:
    """A file in `folder` for each image or video, under its own name.

    No two clash, and none replaces an input or any file but an earlier result.
    """
    paths: dict[str, Path] = {}
    for picture in map(Path, pictures):
        suffix = _result_suffix(picture)
        path, copy = folder / f"{picture.stem}{suffix}", 1
        while path.name.casefold() in paths:
            copy += 1
            path = folder / f"{picture.stem}-{copy}{suffix}"
        paths[path.name.casefold()] = path
    _check_writable(list(paths.values()), list(map(Path, pictures)))
    _claim(folder, [path.name for path in paths.values()])
    return list(paths.values())


def write_image(path: Path, image: np.ndarray | Image.Image) -> None:
    picture = image if isinstance(image, Image.Image) else Image.fromarray(image)
    try:
        picture.save(path, quality=95)
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: cannot write the image: {error}") from None
