"""Reading a run's checkpoints: the latest whole state, to resume, and the best weights, to use.

Arrays are stored from the host under their paths, so any number of devices can read them.
"""

import json
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import tensorstore
from flax import nnx

from jaxvision.errors import UserError

Arrays = dict[str, np.ndarray]
CHECKSUM = "crc-32"
"""Stored among the arrays. Orbax itself does not notice a changed byte in their values."""


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def to_arrays(tree: Any) -> Arrays:
    # Copies, because the next step reuses the state's memory while Orbax is still writing.
    return {
        _name(path): np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def from_arrays(tree: Any, arrays: Arrays, folder: Path) -> Any:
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


def weights_of(model: nnx.Module) -> dict:
    return nnx.to_pure_dict(nnx.state(model))


def shapes_of(model: nnx.Module) -> dict[str, tuple[int, ...]]:
    return {_name(path): x.shape for path, x in jax.tree.leaves_with_path(weights_of(model))}


def _set_weights(model: nnx.Module, arrays: Arrays, folder: Path) -> None:
    state = nnx.state(model)
    nnx.replace_by_pure_dict(state, from_arrays(weights_of(model), arrays, folder))
    nnx.update(model, state)


def saved(run: str | os.PathLike, which: str) -> list[Path]:
    """The checkpoints, newest first. Orbax names one by its step only once it is whole."""
    folders = [path for path in Path(run, "checkpoints", which).glob("*") if path.name.isdigit()]
    return sorted(folders, key=lambda path: int(path.name), reverse=True)


def _require_newest(run: str | os.PathLike, which: str) -> Path:
    if folders := saved(run, which):
        return folders[0]
    raise UserError(f"{run}: there is no {which} checkpoint yet; run the training command again")


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = str(error).strip().split("\n")[0][:200]
        raise UserError(f"{folder}: the checkpoint is damaged: {cause}") from error


def checksum(arrays: Arrays) -> np.ndarray:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(arrays[name].tobytes(), value)
    return np.array(value, np.uint32)


def _read_store(folder: Path) -> Arrays:
    """Reads what Orbax wrote with the library under it, which imports a hundred times faster."""
    metadata = json.loads((folder / "_METADATA").read_bytes())
    names = [entry["key_metadata"][0]["key"] for entry in metadata["tree_metadata"].values()]
    files = {"driver": "file", "path": f"{folder}/"}
    cache = {"total_bytes_limit": 1 << 24}  # Or else each array would read the index anew.
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files, "cache_pool": cache})
    spec = {"driver": "zarr3" if metadata["use_zarr3"] else "zarr"}
    opening = [tensorstore.open(spec, kvstore=store.result() / f"{name}/") for name in names]
    reading = [array.result().read() for array in opening]
    return {name: array.result() for name, array in zip(names, reading, strict=True)}


def read_arrays(folder: Path) -> Arrays:
    with _reading(folder):
        arrays = _read_store(folder.absolute() / "arrays")
        # The format allows a checkpoint without one.
        if (expected := arrays.pop(CHECKSUM, None)) is not None and expected != checksum(arrays):
            raise ValueError("its arrays do not match their checksum")
    return arrays


def can_rebuild_best(run: Path) -> bool:
    """Whether the best checkpoint is lost or damaged, with a latest one to make it from."""
    try:
        read_arrays(_require_newest(run, "best"))
        best_figures(run)
    except UserError:
        return bool(saved(run, "latest"))
    return False


def best_figures(run: str | os.PathLike) -> dict[str, Any]:
    """What validation measured, and calibrated, for the best checkpoint."""
    folder = _require_newest(run, "best")
    with _reading(folder):
        return json.loads((folder / "figures" / "metadata").read_text())


def restore(
    run: str | os.PathLike, model: nnx.Module, *, which: Literal["best", "latest"] = "best"
) -> Any:
    """Loads a run's averaged weights into `model`, and returns it in evaluation mode.

    Only the shapes of the model's own arrays matter, so it may come from `nnx.eval_shape`.
    """
    folder = _require_newest(run, which)
    try:
        arrays = read_arrays(folder)
    except UserError as error:
        if which == "best" and saved(run, "latest"):
            raise UserError(f"{error}; the training command makes it anew") from error
        raise
    if which == "latest":
        parts = ("average.params.", "average.running.", "fixed.")
        arrays = {k.removeprefix(p): v for k, v in arrays.items() for p in parts if k.startswith(p)}
    _set_weights(model, arrays, folder)
    model.eval()
    return model


def take_weights_that_fit(
    run: Path, model: nnx.Module, but: Collection[str] = ()
) -> tuple[int, int]:
    """Copies a run's best weights into `model`, except for those of another shape or in `but`.

    Returns how many arrays were taken, and how many the model has.
    """
    folder, weights = _require_newest(run, "best"), weights_of(model)
    own, stored = to_arrays(weights), read_arrays(folder)
    fitting = {k: v for k, v in stored.items() if k in own and v.shape == own[k].shape}
    fitting = {k: v for k, v in fitting.items() if k not in but}
    _set_weights(model, own | fitting, folder)
    return len(fitting), len(own)
