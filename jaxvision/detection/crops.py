"""`jaxvision predict --crops`: an image file for each object."""

import re
import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision.data.io.ledger import identify_input
from jaxvision.data.io.outputs import ResultFolder, make_folder, write_image

_LONGEST_NAME = 50
"""In characters. Each takes up to 4 bytes, and a folder's name may have 255."""


def _folder_name(name: str) -> str:
    """Turns a class name, which may hold any character, into a safe name for a folder."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$', "_", name[:_LONGEST_NAME]) or "_"


class CropWriter:
    """Writes `FOLDER/CLASS/IMAGE-N.jpg`, where N is the object's place in the image's results."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self._folder_of = cache(lambda name: ResultFolder(folder / name))
        self._identify, self._lock = lru_cache(identify_input), threading.Lock()

    def _claim(self, name: str, given: Path, stem: str) -> Path:
        suffix = ".png" if given.suffix.lower() == ".png" else ".jpg"
        with self._lock:
            results = self._folder_of(_folder_name(name))
            input = self._identify(given, results.folder)
            results.claim({(file := results.choose(stem, suffix, input)): input})
        return results.folder / file

    def __call__(self, source: str, frame: int | None, pixels: np.ndarray, found: Any) -> None:
        given = Path(source)
        stem = given.stem + ("" if frame is None else f"-frame{frame}")
        for number, (box, _, _, name) in enumerate(found, start=1):
            (left, top), (right, bottom) = box[:2].astype(int), np.ceil(box[2:]).astype(int)
            path = self._claim(name, given, f"{stem}-{number}")
            write_image(path, pixels[top:bottom, left:right])
