"""Reading a run's checkpoints: the latest whole state, to resume, and the best weights, to use.

Arrays are stored from the host under their paths, so any number of devices can read them.
"""

import json
import os
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import tensorstore
from flax import nnx

from jaxvision import migration
from jaxvision.errors import UserError
from jaxvision.models.layers import Constant, conv_blocks
from jaxvision.run import FORMAT_VERSION, Run, require_known_format

type Arrays = dict[str, np.ndarray]
CHECKSUM = "crc-32"
"""Stored among the arrays. Orbax itself does not notice a changed byte in their values."""
VERSION = "format-version"
"""Stored among the arrays too, from version 2 on."""
_DRIVERS = {".zarray": "zarr", "zarr.json": "zarr3"}
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)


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
            if _name(path[-1:]) in migration.ADDED_CONSTANTS and isinstance(leaf, jax.Array):
                return leaf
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
    """Lists the checkpoints, newest first. Orbax names one by its step only once it is whole."""
    folders = [path for path in Path(run, "checkpoints", which).glob("*") if path.name.isdigit()]
    return sorted(folders, key=lambda path: int(path.name), reverse=True)


def _require_newest(run: str | os.PathLike, which: str) -> Path:
    if folders := saved(run, which):
        return folders[0]
    raise UserError(f"{run}: there is no {which} checkpoint yet; run the training command again")


def checksum(arrays: Arrays) -> np.ndarray:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(arrays[name].tobytes(), value)
    return np.array(value, np.uint32)


def _read_store(folder: Path) -> Arrays:
    """Reads what Orbax wrote with the library under it, which imports a hundred times faster."""
    files = {"driver": "file", "path": f"{folder}/"}
    cache = {"total_bytes_limit": 1 << 24}  # Or else each array would read the index anew.
    store = tensorstore.KvStore.open(
        {"driver": "ocdbt", "base": files, "cache_pool": cache}
    ).result()
    keys = (key.decode().partition("/") for key in store.list().result())
    drivers = {name: _DRIVERS[file] for name, _, file in keys if file in _DRIVERS}
    opening = [tensorstore.open({"driver": d}, kvstore=store / f"{n}/") for n, d in drivers.items()]
    reading = [array.result().read() for array in opening]
    return {name: array.result() for name, array in zip(drivers, reading, strict=True)}


def _read_with_orbax(folder: Path) -> Arrays:
    import orbax.checkpoint as ocp

    with ocp.PyTreeCheckpointer() as reader:
        return {name: np.asarray(array) for name, array in reader.restore(folder).items()}


def _verified(arrays: Arrays) -> Arrays:
    if not arrays:
        raise ValueError("it holds no arrays")
    # Version 1 allows a checkpoint without a checksum.
    if (expected := arrays.pop(CHECKSUM, None)) is not None and expected != checksum(arrays):
        raise ValueError("its arrays do not match their checksum")
    return arrays


def _either(folder: Path, quick: Callable[[], Any], public: Callable[[], Any]) -> Any:
    """Reads a file the quick way, which assumes Orbax's layout, or else through Orbax itself."""
    with suppress(*_UNREADABLE):
        return quick()
    try:
        return public()
    except Exception as error:  # Orbax passes on what its threads raise, wrapped or not.
        cause = str(error).strip().split("\n")[0][:200]
        raise UserError(f"{folder}: the checkpoint is damaged: {cause}") from error


def read_arrays(folder: Path) -> Arrays:
    """Reads a checkpoint of any format version so far, in the form of the newest."""
    path = folder.absolute() / "arrays"
    arrays = _either(
        folder, lambda: _verified(_read_store(path)), lambda: _verified(_read_with_orbax(path))
    )
    if VERSION in arrays:
        require_known_format(folder, int(arrays.pop(VERSION)), FORMAT_VERSION)
        return arrays
    run, prefix = Run.holding(folder.parents[2]), "fixed." * (folder.parent.name == "latest")
    constants = migration.added_constants(run.task, run.network) if run else {}
    added = {prefix + name: np.array(value, np.float32) for name, value in constants.items()}
    return migration.upgrade_arrays(arrays) | added


def can_rebuild_best(run: Path) -> bool:
    """Whether the best checkpoint is lost or damaged, with a latest one to make it from."""
    try:
        read_arrays(_require_newest(run, "best"))
        best_figures(run)
    except UserError:
        return bool(saved(run, "latest"))
    return False


def best_figures(run: str | os.PathLike) -> dict[str, Any]:
    """Gives the metrics and thresholds that validation measured for the best checkpoint."""
    path = (folder := _require_newest(run, "best")).absolute() / "figures"

    def with_orbax() -> dict[str, Any]:
        import orbax.checkpoint as ocp

        return ocp.Checkpointer(ocp.JsonCheckpointHandler()).restore(path)

    return _either(folder, lambda: json.loads((path / "metadata").read_text()), with_orbax)


def _read_weights(run: str | os.PathLike, which: str, model: nnx.Module) -> tuple[Arrays, Path]:
    """Reads a run's averaged weights, and folds the model's BatchNorm wherever theirs is folded."""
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
    for prefix, layer in conv_blocks(model):
        if f"{prefix}bias" in arrays:
            layer.fold()
    return arrays, folder


def restore(
    run: str | os.PathLike, model: nnx.Module, *, which: Literal["best", "latest"] = "best"
) -> Any:
    """Loads a run's averaged weights and anchors into `model`, and returns it in evaluation mode.

    Only the shapes of the model's own arrays matter, so it may come from `nnx.eval_shape`.
    """
    _set_weights(model, *_read_weights(run, which, model))
    model.eval()
    return model


def restore_whole(run: str | os.PathLike, model: nnx.Module) -> Any:
    """Works as `restore`, but refuses a model that has no place for one of the run's arrays."""
    arrays, folder = _read_weights(run, "best", model)
    if spare := arrays.keys() - shapes_of(model).keys():
        raise UserError(f"{folder}: the network has no {min(spare)}; is it another model's?")
    _set_weights(model, arrays, folder)
    model.eval()
    return model


def _with_known_classes(own: np.ndarray, stored: np.ndarray, axis: Any, stored_axis: Any) -> Any:
    """Copies each slice of `stored` to the place in `own` that has its meaning, if there is one."""
    places = {meaning: place for place, meaning in enumerate(stored_axis.meanings)}
    pairs = [(i, places[meaning]) for i, meaning in enumerate(axis.meanings) if meaning in places]
    mine, theirs = (np.moveaxis(x, axis.axis, 0) for x in (own, stored))
    if not pairs or mine.shape[1:] != theirs.shape[1:]:
        return None
    targets, sources = np.transpose(pairs)
    mine[targets] = theirs[sources]
    return own


def inherit_weights(
    run: str | os.PathLike, model: nnx.Module, axes: Mapping, stored_axes: Mapping
) -> tuple[int, int]:
    """Copies those of a run's best weights into `model` that fit, with classes matched by name.

    The axes are `Spec.class_axes` of the model and of the run. The model keeps its own anchors.
    Returns how many arrays were taken, wholly or in part, and how many the model has.
    """
    stored, folder = _read_weights(run, "best", model)
    own, taken = to_arrays(weights_of(model)), {}
    weights = to_arrays(nnx.to_pure_dict(nnx.state(model, nnx.Not(Constant)))).keys()
    for name in weights & stored.keys():
        if name in axes and name in stored_axes:
            taken[name] = _with_known_classes(
                own[name], stored[name], axes[name], stored_axes[name]
            )
        elif stored[name].shape == own[name].shape:
            taken[name] = stored[name]
    taken = {name: array for name, array in taken.items() if array is not None}
    _set_weights(model, own | taken, folder)
    return len(taken), len(weights)
