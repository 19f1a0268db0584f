"""Aligning faces by a landmarks run, of which a faces run keeps a copy."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxvision import landmarks
from jaxvision.config.faces import FacesConfig
from jaxvision.console import say
from jaxvision.data.identities import People
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.errors import UserError
from jaxvision.run import Run

Align = Callable[[ImageSource, int], np.ndarray]
"""An image of a face as an aligned square of the given side."""

COPY = "alignment"


def open_aligner(folder: Path) -> Align:
    landmarker = landmarks.load(folder)
    if not landmarker.run.finished:
        raise UserError(f"{folder}: this run has not finished; run its training command again")
    if len(landmarker.names) < 2:
        raise UserError(f"{folder}: aligning takes two points or more, and this run finds one")
    return landmarker.align


def find_landmarks_run(config: FacesConfig, run: Run) -> Path | None:
    """Gives the run's own copy, else `--align`, else the copy in the run that it fine-tunes."""
    if (run.folder / COPY).is_dir():
        return run.folder / COPY
    inherits = config.init and (Path(config.init) / COPY).is_dir()
    return (
        Path(config.align)
        if config.align
        else (Path(config.init or "") / COPY if inherits else None)
    )


def check_alignment(align: Align, people: People, side: int, source: str) -> None:
    """Refuses data in most of whose images the aligner sees no face, as those are only scaled."""

    def is_moved(image: ImageSource) -> np.ndarray:
        return np.asarray((align(image, side) != read_image(image, size=(side, side))).any())

    share = np.mean([face.read(is_moved) for face in people.sample(each=1, total=100).faces])
    found = f"the landmarks run sees a face in {share:.0%} of a sample of the images"
    if share < 0.5:
        raise UserError(f"{source}: {found}; crop them as its own were, or leave out --align")
    if share < 1:
        say(f"{source}: {found}; the others are only scaled")


def copy_run(source: Path, target: Path) -> None:
    """Copies what `load` needs of a run."""
    best = Path("checkpoints", "best")
    shutil.copytree(source / best, target / best, copy_function=shutil.copyfile)
    shutil.copyfile(source / "config.json", target / "config.json")
