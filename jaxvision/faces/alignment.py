"""Aligning faces by a landmarks run, of which a faces run keeps a copy."""

import shutil
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jaxvision.config.faces import FacesConfig
from jaxvision.config.run import Run
from jaxvision.data.images import ImageSource
from jaxvision.training.guards import locked

Align = Callable[[ImageSource, int], np.ndarray]
"""A picture of a face as an aligned square of the given side."""
OpenAligner = Callable[[Path], Align]
"""From a landmarks run. That task is not this one's to import, so `tasks` hands it over."""

COPY = "alignment"


def find_landmarks_run(config: FacesConfig, run: Run) -> Path | None:
    """The run's own copy, else `--align`, else the copy in the run that it fine-tunes."""
    if (run.folder / COPY).is_dir():
        return run.folder / COPY
    inherits = config.init and (Path(config.init) / COPY).is_dir()
    return config.align or (Path(config.init or "") / COPY if inherits else None)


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
