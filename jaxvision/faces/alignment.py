"""Aligning faces by `yunet` or by a landmarks run, of which a faces run keeps a copy."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxvision import landmarks
from jaxvision.config.faces import FacesConfig
from jaxvision.console import say
from jaxvision.data.identities import People
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.detection import yunet
from jaxvision.errors import UserError
from jaxvision.faces.finding import FaceFinder
from jaxvision.run import Run
from jaxvision.training import Request

type Align = Callable[[ImageSource, int], np.ndarray]
"""An image of a face as an aligned square of the given side."""

COPY = "alignment"


def open_aligner(run: Run) -> Align:
    if run.task == yunet.YuNetSpec.TASK:
        return FaceFinder(yunet.load(run))
    landmarker = landmarks.load(run)
    if not run.finished:
        raise UserError(f"{run.name}: this run has not finished; run its training command again")
    if len(landmarker.names) < 2:
        raise UserError(f"{run.name}: aligning takes two points or more, and this run finds one")
    return landmarker.align


def find_aligner(request: Request[FacesConfig]) -> Run | None:
    """Gives the run's own copy, else `--align`, else the copy in the run that it fine-tunes."""
    if own := Run.holding(request.run.folder / COPY):
        return own
    if request.config.align:
        with request.clock.paused():  # A pretrained model may have to be downloaded.
            return Run.open(request.config.align)
    earlier = request.remaining_init
    return Run.holding(earlier.folder / COPY) if earlier else None


def check_alignment(align: Align, people: People, side: int, source: str) -> None:
    """Refuses data in most of whose images the aligner sees no face, as those are only scaled."""

    def is_moved(image: ImageSource) -> np.ndarray:
        return np.asarray((align(image, side) != read_image(image, size=(side, side))).any())

    share = np.mean([face.read(is_moved) for face in people.sample(each=1, total=100).faces])
    found = f"the aligner sees a face in {share:.0%} of a sample of the images"
    if share < 0.5:
        raise UserError(f"{source}: {found}; crop them as its own were, or leave out --align")
    if share < 1:
        say(f"{source}: {found}; the others are only scaled")


def copy_run(source: Path, target: Path) -> None:
    """Copies what `load` needs of a run."""
    best = Path("checkpoints", "best")
    shutil.copytree(source / best, target / best, copy_function=shutil.copyfile)
    if (source / COPY).is_dir():
        copy_run(source / COPY, target / COPY)
    shutil.copyfile(source / "config.json", target / "config.json")
