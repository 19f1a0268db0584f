"""Writing a run's checkpoints with Orbax, and choosing the one to resume from."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flax import nnx

from jaxvision.console import say
from jaxvision.errors import UserError
from jaxvision.training.checkpoints import (
    CHECKSUM,
    best_figures,
    checksum,
    from_arrays,
    read_arrays,
    saved,
    to_arrays,
    weights_of,
)
from jaxvision.training.state import TrainState

_KEPT = {"latest": 2, "best": 1}
_PEAK = "highest_score"


def _set_aside(folder: Path) -> None:
    """Takes a damaged checkpoint out of Orbax's sight, and leaves it for its owner to look at."""
    aside = folder.parent.with_name(f"damaged-{folder.parent.name}-{folder.name}")
    shutil.rmtree(aside, ignore_errors=True)
    folder.rename(aside)


def resume(run: Path, state: TrainState) -> TrainState:
    """The newest saved state that is whole, or `state` itself if none has been saved."""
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
        return from_arrays(state, arrays, folder)
    for folder, reason in damaged.items():
        raise UserError(f"{reason}; no earlier one is whole; remove {folder.parent} to start anew")
    return state


def _sound_best(run: Path) -> dict[str, Any] | None:
    for folder in saved(run, "best"):
        try:
            read_arrays(folder)
            return best_figures(run)
        except UserError as error:
            say(f"{error}\nA later validation will take its place.")
            _set_aside(folder)
    return None


class Checkpoints:
    """Saves in the background. A kill at any moment leaves the earlier checkpoints whole."""

    def __init__(self, run: Path) -> None:
        import orbax.checkpoint as ocp  # Slow to import, and prediction does without it.

        self._folder = run / "checkpoints"
        self._best = _sound_best(run)
        with self._writing():
            self._managers = {
                which: ocp.CheckpointManager(
                    self._folder.absolute() / which,
                    options=ocp.CheckpointManagerOptions(
                        max_to_keep=kept, cleanup_tmp_directories=True
                    ),
                )
                for which, kept in _KEPT.items()
            }

    def save_latest(self, state: TrainState) -> None:
        self._save("latest", int(state.step), state)

    def save_if_best(
        self,
        step: int,
        model: nnx.Module,
        figures: dict[str, Any],
        score: str | None = None,
        noise: float = 0,
    ) -> None:
        """Keeps these weights unless an earlier `figures[score]` was higher by over `noise`."""
        if self._best and self._best["step"] >= step:
            return  # A resumed run has come this way before.
        figures = figures | {"step": step}
        if self._best and score:
            own, peak = figures[score] or 0, self._best.get(_PEAK, self._best[score] or 0)
            if own < peak - noise:
                return
            if own < peak:  # So that many small falls cannot add up.
                figures[_PEAK] = peak
        self._best = figures
        self._save("best", step, weights_of(model), figures=figures)

    def close(self) -> None:
        with self._writing():
            for manager in self._managers.values():
                manager.close()

    def _save(self, which: str, step: int, tree: Any, **documents: Any) -> None:
        import orbax.checkpoint as ocp

        arrays = to_arrays(tree)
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
        except (OSError, ValueError) as error:  # TensorStore raises ValueError for a full disk.
            raise UserError(f"{self._folder}: cannot write a checkpoint: {error}") from error
