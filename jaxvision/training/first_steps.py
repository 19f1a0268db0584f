"""Telling whether a folder was trained with this loss, optimiser and network.

Code cannot be compared, but its results can. A run records what its first steps gave, and a resume
takes them again from the first weights. There are two, since a warm-up may make the first update 0.
"""

import math
import platform
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np

from jaxvision import backend
from jaxvision.errors import UserError
from jaxvision.run import write_json
from jaxvision.training.checkpoints import saved
from jaxvision.training.distributed import is_first, on_first
from jaxvision.training.state import TrainState
from jaxvision.training.step import Metrics, Step

_FILE = "first_steps.json"
_COUNT = 2
_ON_THE_SAME_CPU, _ON_THE_SAME_ACCELERATOR, _ELSEWHERE = 1e-3, 1e-2, 0.1
"""Relative tolerances. The last allows for bfloat16 against float32."""
_CAUSES = {
    "network": "another network, or other frozen parts",
    "weights": "other first weights",
    "loss": "another loss, network or data",
    "optimiser": "another optimiser, schedule or learning rate",
}


class _Step(msgspec.Struct):
    total_steps: int
    values: dict[str, dict[str, float]]
    """Measurements, grouped by the keys of `_CAUSES`."""


class _Record(msgspec.Struct):
    setup: int
    steps: list[_Step]


def _setup() -> int:
    """Hashes what decides the rounding: the machine, its devices and the version of JAX."""
    parts = platform.node(), backend.describe_devices(), jax.__version__
    return zlib.crc32(repr(parts).encode())


def _floats(tree: Any) -> np.ndarray:
    leaves = [x for x in jax.tree.leaves(tree) if jnp.issubdtype(x.dtype, jnp.floating)]
    return np.concatenate(
        [np.zeros(0, np.float32), *(np.asarray(x, np.float32).ravel() for x in leaves)]
    )


def _norm(values: np.ndarray) -> float:
    return math.sqrt(np.square(values).sum(dtype=np.float64))


def _moments(optimizer_state: Any) -> dict[str, float]:
    """Gives the norm of each part of an optimiser's state, such as Adam's `mu` and `nu`."""
    parts = defaultdict(list)
    for path, leaf in jax.tree.leaves_with_path(optimizer_state):
        parts[next((key.name for key in path[::-1] if hasattr(key, "name")), "state")].append(leaf)
    return {name: _norm(_floats(leaves)) for name, leaves in parts.items()}


def _measured(step: Step, state: TrainState, batch: Any) -> tuple[TrainState, Metrics, _Step]:
    before, fixed, total = _floats(state.params), _floats(state.fixed), int(state.total_steps)
    state, metrics = step(state, batch)
    update = _floats(state.params) - before
    # Weight decay hardly changes an update's length, but it turns it against the weights.
    cosine = float(update @ before) / (_norm(update) * _norm(before) or 1)
    values = {
        "network": {"number of trained weights": float(before.size)},
        "weights": {
            "norm of the weights": _norm(before),
            "norm of the frozen weights": _norm(fixed),
        },
        "loss": {"loss": float(metrics["loss"]), "gradient norm": float(metrics["gradient_norm"])},
        "optimiser": {
            "update norm": _norm(update),
            "measure of weight decay": math.exp(-4 * cosine),
            **_moments(state.optimizer_state),
        },
    }
    return state, metrics, _Step(total, values)


def recording(step: Step, folder: Path) -> Step:
    """Wraps the step of a new run, so that it records its first calls in `folder`."""
    record = _Record(_setup(), [])

    def recorded(state: TrainState, batch: Any) -> tuple[TrainState, Metrics]:
        if len(record.steps) == _COUNT:
            return step(state, batch)
        state, metrics, measured = _measured(step, state, batch)
        record.steps.append(measured)
        if is_first() and all(map(math.isfinite, measured.values["loss"].values())):
            write_json(folder / _FILE, record)
        return state, metrics

    return recorded


def has_record(folder: Path) -> bool:
    return (folder / _FILE).exists()


def can_be_checked(folder: Path) -> bool:
    """Whether the folder has both a checkpoint and a record of how its training began."""
    return bool(saved(folder, "latest") or saved(folder, "best")) and has_record(folder)


def _difference(stored: _Step, now: _Step, tolerance: float) -> str | None:
    for cause, values in stored.values.items():
        for name, old in values.items():
            new = now.values[cause].get(name, old)
            if not math.isclose(
                old, new, rel_tol=0 if cause == "network" else tolerance, abs_tol=1e-12
            ):
                return f"{_CAUSES[cause]} ({name} {old:.5g}, now {new:.5g})"
    return None


def _read(folder: Path) -> _Record:
    try:
        return msgspec.json.decode((folder / _FILE).read_bytes(), type=_Record)
    except msgspec.DecodeError as error:
        raise UserError(
            f"{folder / _FILE}: damaged: {error}; delete it to resume unchecked"
        ) from None


def refuse_other_training(folder: Path, state: TrainState, step: Step, batches: Any) -> None:
    """Raises a UserError unless the folder's first steps were those that these parts take.

    A folder with no checkpoint or no record passes, and so does a `state` that is not a first one.
    """
    if not on_first(lambda: can_be_checked(folder)) or int(state.step):
        return
    record = _read(folder)
    same = _ON_THE_SAME_CPU if backend.on_cpu() else _ON_THE_SAME_ACCELERATOR
    tolerance = on_first(lambda: same if record.setup == _setup() else _ELSEWHERE)
    for index, stored in enumerate(record.steps):
        state, _, now = _measured(step, state.with_length(stored.total_steps), batches[index])
        if difference := _difference(stored, now, tolerance):
            raise UserError(
                f"{folder}: it was trained with {difference}; choose another folder, or if nothing "
                f"has changed, delete {_FILE} to resume"
            )
