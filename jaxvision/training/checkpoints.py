"""Orbax checkpoints: the latest whole state, to resume, and the best weights, to use.

Arrays are stored from the host under their paths, so any number of devices can read them.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx

from jaxvision.errors import UserError
from jaxvision.training.state import TrainState


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _to_arrays(tree: Any) -> dict[str, np.ndarray]:
    # Copies, because the next step reuses the state's memory while Orbax is still writing.
    return {
        _name(path): np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _from_arrays(tree: Any, arrays: dict[str, np.ndarray], folder: Path) -> Any:
    def stored(path: tuple, leaf: Any) -> Any:
        if _name(path) not in arrays:
            raise UserError(
                f"{folder}: the checkpoint has no {_name(path)}; is it another model's?"
            )
        value = jax.device_put(arrays[_name(path)])
        value = jax.random.wrap_key_data(value) if _is_key(leaf) else value
        if value.shape != leaf.shape:
            raise UserError(f"{folder}: {_name(path)} has shape {value.shape}, not {leaf.shape}")
        return value

    return jax.tree.map_with_path(stored, tree)


def _weights_of(model: nnx.Module) -> dict:
    return nnx.to_pure_dict(nnx.state(model))


def _set_weights(model: nnx.Module, arrays: dict[str, np.ndarray], folder: Path) -> None:
    state = nnx.state(model)
    nnx.replace_by_pure_dict(state, _from_arrays(_weights_of(model), arrays, folder))
    nnx.update(model, state)


def _newest(run: str | os.PathLike, which: str) -> Path | None:
    """Orbax gives a checkpoint its number as a name only once it is whole."""
    saved = [path for path in Path(run, "checkpoints", which).glob("*") if path.name.isdigit()]
    return max(saved, key=lambda path: int(path.name), default=None)


def _require_newest(run: str | os.PathLike, which: str) -> Path:
    if folder := _newest(run, which):
        return folder
    raise UserError(f"{run}: there is no {which} checkpoint yet; run the training command again")


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorStore have no common type of error.
        cause = str(error).strip().split("\n")[0][:200]
        raise UserError(f"{folder}: the checkpoint is damaged: {cause}") from error


def _read_arrays(folder: Path) -> dict[str, np.ndarray]:
    with _reading(folder), ocp.PyTreeCheckpointer() as checkpointer:
        return checkpointer.restore(folder.absolute() / "arrays")


def best_figures(run: str | os.PathLike) -> dict[str, Any]:
    """What validation measured, and calibrated, for the best checkpoint."""
    folder = _require_newest(run, "best")
    with _reading(folder):
        return json.loads((folder / "figures" / "metadata").read_text())


def restore(
    run: str | os.PathLike, model: nnx.Module, *, which: Literal["best", "latest"] = "best"
) -> Any:
    """Loads a run's averaged weights into `model`, and returns it in evaluation mode."""
    folder = _require_newest(run, which)
    arrays = _read_arrays(folder)
    if which == "latest":
        parts = ("average.params.", "average.running.", "fixed.")
        arrays = {k.removeprefix(p): v for k, v in arrays.items() for p in parts if k.startswith(p)}
    _set_weights(model, arrays, folder)
    model.eval()
    return model


def has_checkpoint(run: Path) -> bool:
    return _newest(run, "latest") is not None


def take_weights_that_fit(run: Path, model: nnx.Module) -> tuple[int, int]:
    """Copies a run's best weights into `model`, but for layers of another shape.

    Returns how many arrays were taken, and how many the model has.
    """
    folder, weights = _require_newest(run, "best"), _weights_of(model)
    own, stored = _to_arrays(weights), _read_arrays(folder)
    fitting = {k: v for k, v in stored.items() if k in own and v.shape == own[k].shape}
    _set_weights(model, own | fitting, folder)
    return len(fitting), len(own)


class Checkpoints:
    """Saves in the background. A kill at any moment leaves the earlier checkpoints whole."""

    def __init__(self, run: Path) -> None:
        self._run = run
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._latest, self._best = (
            ocp.CheckpointManager(run.absolute() / "checkpoints" / which, options=options)
            for which in ("latest", "best")
        )
        self.best = best_figures(run) if _newest(run, "best") else None

    def resume(self, state: TrainState) -> TrainState:
        """The latest saved state, or `state` itself if there is none."""
        folder = _newest(self._run, "latest")
        return _from_arrays(state, _read_arrays(folder), folder) if folder else state

    def save_latest(self, state: TrainState) -> None:
        # Best first: a resume from this step will not validate it again.
        self._best.wait_until_finished()
        arrays = ocp.args.PyTreeSave(_to_arrays(state))
        self._latest.save(int(state.step), args=ocp.args.Composite(arrays=arrays))

    def save_if_best(self, state: TrainState, figures: dict[str, Any], score: str | None) -> None:
        """Keeps the averaged weights unless earlier ones have a higher `figures[score]`."""
        if self.best and score and (figures[score] or 0) < (self.best[score] or 0):
            return
        self.best = figures | {"step": int(state.step)}
        arrays = ocp.args.PyTreeSave(_to_arrays(_weights_of(state.model())))
        items = ocp.args.Composite(arrays=arrays, figures=ocp.args.JsonSave(self.best))
        if int(state.step) not in self._best.all_steps():
            self._best.save(int(state.step), args=items, force=True)

    def close(self) -> None:
        self._best.close()
        self._latest.close()
