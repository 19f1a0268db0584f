"""Writing a run's checkpoints with Orbax, and choosing the one to resume from."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from jaxvision.console import say
from jaxvision.errors import UserError
from jaxvision.run import FORMAT_VERSION
from jaxvision.training.checkpoints import (
    CHECKSUM,
    VERSION,
    Arrays,
    best_figures,
    checksum,
    from_arrays,
    read_arrays,
    saved,
    to_arrays,
    weights_of,
)
from jaxvision.training.distributed import is_first, on_first
from jaxvision.training.state import TrainState

_KEPT = {"latest": 2, "best": 1}


def _set_aside(folder: Path) -> None:
    """Takes a damaged checkpoint out of Orbax's sight, and leaves it for its owner to look at."""
    aside = folder.parent.with_name(f"damaged-{folder.parent.name}-{folder.name}")
    shutil.rmtree(aside, ignore_errors=True)
    folder.rename(aside)


def _newest_whole(run: Path) -> Arrays:
    """Reads the arrays to resume from, if any were saved. Damaged later ones are set aside."""
    damaged: dict[Path, UserError] = {}
    for folder in saved(run, "latest"):
        try:
            arrays = read_arrays(folder)
        except UserError as error:
            damaged[folder] = error
            continue
        for later, reason in damaged.items():
            say(f"{reason}\nUsing the one before, from step {folder.name}.")
            _set_aside(later)
        return arrays
    if damaged:
        folder, reason = next(iter(damaged.items()))
        raise UserError(f"{reason}; no earlier one is whole; remove {folder.parent} to start anew")
    return {}


def resume(run: Path, state: TrainState) -> TrainState:
    """Gives the newest saved state that is whole, or `state` itself if none has been saved."""
    arrays: Arrays = {}

    def choose() -> int:
        arrays.update(_newest_whole(run))
        return int(arrays.get("step", 0))

    if not (step := on_first(choose)):
        return state
    folder = run / "checkpoints" / "latest" / str(step)
    return from_arrays(state, arrays if is_first() else read_arrays(folder), folder)


def _sound_best(run: Path) -> dict[str, Any] | None:
    for folder in saved(run, "best"):
        try:
            read_arrays(folder)
            return best_figures(run)
        except UserError as error:
            say(f"{error}\nA later validation will take its place.")
            _set_aside(folder)
    return None


def _manager(folder: Path) -> Any:
    import orbax.checkpoint as ocp  # Slow to import, and prediction does without it.

    options = ocp.CheckpointManagerOptions(
        max_to_keep=_KEPT[folder.name],
        cleanup_tmp_directories=True,
        multiprocessing_options=ocp.options.MultiprocessingOptions(
            barrier_sync_key_prefix=folder.name
        ),
    )
    return ocp.CheckpointManager(folder.absolute(), options=options)


class Checkpoints:
    """Saves in the background. A kill at any moment leaves the earlier checkpoints whole."""

    def __init__(self, run: Path) -> None:
        self._folder = run / "checkpoints"
        self.best = on_first(lambda: _sound_best(run))
        """The step and the metrics of the best checkpoint, if there is one."""
        with self._writing():
            self._managers = {which: _manager(self._folder / which) for which in _KEPT}

    def save_latest(self, state: TrainState) -> None:
        self._save("latest", int(state.step), state)

    def save_best(self, step: int, model: nnx.Module, metrics: dict[str, Any]) -> None:
        self.best = metrics | {"step": step}
        self._save("best", step, weights_of(model), figures=self.best)

    def close(self) -> None:
        with self._writing(), ExitStack() as stack:
            for manager in self._managers.values():
                stack.callback(manager.close)

    def _save(self, which: str, step: int, tree: Any, **documents: Any) -> None:
        import orbax.checkpoint as ocp

        arrays = to_arrays(tree) | {VERSION: np.array(FORMAT_VERSION, np.int32)}
        items = ocp.args.Composite(
            arrays=ocp.args.PyTreeSave(arrays | {CHECKSUM: checksum(arrays)}),
            **{name: ocp.args.JsonSave(document) for name, document in documents.items()},
        )
        with self._writing():
            # One at a time: a resume from a step relies on that step's best being whole.
            for manager in self._managers.values():
                manager.wait_until_finished()
            self._managers[which].save(step, args=items, force=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # TensorStore passes on the system's errors as text.
            if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
                raise
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(self._folder)) from error
