"""The images that a command is given, and the files that it writes for them."""

import os
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from jaxvision.console import say
from jaxvision.data.io import ledger
from jaxvision.data.io.folders import as_prefix, is_image, list_folder
from jaxvision.data.io.video import is_video
from jaxvision.errors import UserError


def _report_passed_over(files: list[str], what: str) -> None:
    if files:
        say(f"Passed over {len(files):,} x {what}, first {files[0]}")


def _images_below(folder: str) -> list[str]:
    files, results = list_folder(Path(folder))
    others = [path for path in files if not is_image(path)]
    _report_passed_over(results, "earlier result")
    _report_passed_over(list(filter(is_video, others)), "video, which is read only if it is named")
    _report_passed_over([p for p in others if not is_video(p)], "file of no image format")
    start = len(as_prefix(Path(folder)))
    return [os.path.join(folder, path[start:]) for path in files if is_image(path)]  # noqa: PTH118


def list_images(inputs: list[str]) -> list[str]:
    """Lists the files as given, and in place of each folder the images below it.

    Other files in a folder, and results that we wrote there, are counted in a message.
    """
    if not inputs:
        raise UserError("name at least one image or folder")
    images = []
    for given in inputs:
        if not Path(given).exists():
            raise UserError(f"{given}: no such file or folder")
        if not (found := _images_below(given) if Path(given).is_dir() else [given]):
            raise UserError(f"{given}: there are no images in this folder")
        images += found
    return images


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: cannot make this folder: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise UserError(f"{folder}: cannot write to this folder")


def _identity(path: Path) -> object:
    """Returns what all names of one file share, links included."""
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
    """Makes sure that each image can be written, and replaces neither an input nor another.

    An image that will lie among the inputs, or below their folder, is entered in the ledger, so
    that it is not taken for one of them later.
    """
    for path in outputs:
        if path.is_dir() or not is_image(path):
            raise UserError(f"{path}: name an image file, ending in .png or .jpg, for instance")
    _check_writable(outputs, inputs)
    homes = {home.resolve() for home in {path if path.is_dir() else path.parent for path in inputs}}
    for folder in {path.parent for path in outputs}:
        if homes & {folder.resolve(), *folder.resolve().parents}:
            names = {path.name for path in outputs if path.parent == folder}
            ledger.claim(folder, dict.fromkeys(names - ledger.read_ledger(folder).keys(), ""))


def _result_suffix(given: Path) -> str:
    if is_video(given):
        return ".mp4"
    return given.suffix if given.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"


def _is_free(path: Path, input: str, entries: dict[str, ledger.Entry]) -> bool:
    """Tells whether writing here loses nothing. A file that was never ours is refused."""
    if not os.path.lexists(path):
        return True
    if path.name not in entries:
        raise UserError(
            f"{path}: this is not an earlier result and would be overwritten; "
            "move it, or choose another --out"
        )
    return entries[path.name].may_replace(path, input)


class ResultFolder:
    """Names results in a folder, so that only our own unchanged one for an input is replaced."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self.folder, self._entries, self._taken = folder, ledger.read_ledger(folder), set[str]()

    def choose(self, stem: str, suffix: str, input: str) -> str:
        """Gives a free name for a result of this input. A stem that is taken gets -2, -3..."""
        for copy in count(1):
            name = f"{stem}{f'-{copy}' if copy > 1 else ''}{suffix}"
            if name.casefold() not in self._taken and _is_free(
                self.folder / name, input, self._entries
            ):
                break
        self._taken.add(name.casefold())
        return name

    def claim(self, inputs: dict[str, str]) -> None:
        ledger.claim(self.folder, inputs, self._entries)


def output_paths(images: list[str], folder: Path) -> list[Path]:
    """Chooses a file in `folder` for each image or video, under its own name where that is free."""
    results, inputs = ResultFolder(folder), dict[str, str]()
    for given in map(Path, images):
        input = ledger.identify_input(given, folder)
        inputs[results.choose(given.stem, _result_suffix(given), input)] = input
    paths = [folder / name for name in inputs]
    _check_writable(paths, list(map(Path, images)))
    results.claim(inputs)
    return paths


def write_image(path: Path, image: np.ndarray | Image.Image) -> None:
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    try:
        with ledger.drafted(path) as draft:
            if draft.suffix.lower() in (".heic", ".heif", ".hif"):
                raise ValueError("HEIC is only read; choose .png or .jpg")
            image.save(draft, quality=95)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: cannot write the image: {cause}") from None
