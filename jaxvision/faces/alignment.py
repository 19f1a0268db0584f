"""Aligning faces by a landmarks run, of which a faces run keeps a copy."""

import shutil
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jaxvision.config.faces import FacesConfig
from jaxvision.console import say
from jaxvision.data.identities import People
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.errors import UserError
from jaxvision.run import Run
from jaxvision.training.guards import locked

Align = Callable[[ImageSource, int], np.ndarray]
"""An image of a face as an aligned square of the given side."""
OpenAligner = Callable[[Path], Align]
"""From a landmarks run. That task is not this one's to import, so `tasks` hands it over."""

COPY = "alignment"


def find_landmarks_run(config: FacesConfig, run: Run) -> Path | None:
    """The run's own copy, else `--align`, else the copy in the run that it fine-tunes."""
    if (run.folder / COPY).is_dir():
        return run.folder / COPY
    inherits = config.init and (Path(config.init) / COPY).is_dir()
    return config.align or (Path(config.init or "") / COPY if inherits else None)


def check_alignment(align: Align, people: People, side: int, source: str) -> None:
    """An image in which no face is seen is only scaled, which must not be the rule."""

    def is_moved(image: ImageSource) -> np.ndarray:
        return np.asarray((align(image, side) != read_image(image, size=(side, side))).any())

    share = np.mean([face.read(is_moved) for face in people.sample(each=1, total=100).faces])
    found = f"the landmarks run sees a face in {share:.0%} of a sample of the images"
    if share < 0.5:
        raise UserError(f"{source}: {found}; crop them as its own were, or leave out --align")
    if share < 1:
        say(f"{source}: {found}; the others are only scaled")


def keep_copy(landmarks: Path, run: Run) -> None:
    """The copy gets its name only once it is whole, so that a kill cannot leave half of one."""
    with locked(run.folder):
        run.save()
        if jax.process_index() or (run.folder / COPY).exists():
            return
        draft, best = run.folder / f".{COPY}.draft", Path("checkpoints", "best")
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(landmarks / best, draft / best, copy_function=shutil.copyfile)
        shutil.copyfile(landmarks / Path("config.json"), draft / "config.json")
        draft.rename(run.folder / COPY)
