"""Published weights: fetching them, and loading them into a network through its name map."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 that safetensors asks for by name)
import numpy as np
from safetensors import SafetensorError, safe_open

from jaxvision.config.backbones import Published
from jaxvision.errors import UserError
from jaxvision.models.layers import fold_batch_norm

Tensors = Mapping[str, np.ndarray]
_FOLDER_VARIABLE = "JAXVISION_WEIGHTS"
_LONGEST_WAIT = 24 * 86400
"""In seconds. The hub's client overflows on a longer timeout, as users set to mean none."""
_NORM_NAMES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}


def _is_genuine(path: Path, published: Published) -> bool:
    if published.sha256 is None:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == published.sha256


def _local_files(published: Published) -> list[Path]:
    """Lists the files of that name in the user's folder of weights and in its sub-folders.

    Many repositories publish the same name, so only a file with a checksum can be told apart.
    """
    if not published.sha256 or not os.environ.get(_FOLDER_VARIABLE):
        return []
    folder = Path(os.environ[_FOLDER_VARIABLE]).expanduser()
    paths = [folder / published.file, *sorted(folder.glob(f"*/{published.file}"))]
    return [path for path in paths if path.is_file()]


def _unavailable(published: Published, cause: str) -> UserError:
    repository, file, sha256 = published
    remedy = "give it with --weights"
    if sha256:
        remedy = f"put it in the folder that {_FOLDER_VARIABLE} names; its SHA-256 is {sha256}"
        remedy += "".join(f", which that of {path} is not" for path in _local_files(published)[:1])
    return UserError(
        f"{repository}: cannot download the weights ({cause}); connect once, or fetch "
        f"https://huggingface.co/{repository}/resolve/main/{file} and {remedy}"
    )


def _download(published: Published) -> Path:
    """Gives the file in the hub's cache, which shows a progress bar while it fills."""
    import huggingface_hub.constants  # Slow to import, and a restored run never needs it.

    settings = huggingface_hub.constants
    settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    address = published.repository, published.file
    cached = huggingface_hub.try_to_load_from_cache(*address)
    if (is_cached := isinstance(cached, str)) and _is_genuine(Path(str(cached)), published):
        return Path(str(cached))
    try:
        path = Path(huggingface_hub.hf_hub_download(*address, force_download=is_cached))
    except Exception as error:  # The hub passes on whatever its HTTP client raises.
        raise _unavailable(published, type(error).__name__) from error
    if not _is_genuine(path, published):
        raise _unavailable(published, "what arrived has another checksum")
    return path


def fetch_weights(published: Published) -> Path:
    """Gives a published file from the folder in JAXVISION_WEIGHTS, or else from the hub, once."""
    genuine = (path for path in _local_files(published) if _is_genuine(path, published))
    return next(genuine, None) or _download(published)


class Safetensors(Tensors):
    """The tensors of a safetensors file, each read only when it is asked for."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = safe_open(path, "np")
        except (OSError, SafetensorError) as error:
            raise UserError(f"cannot be read as safetensors: {error}") from None
        self._names = dict.fromkeys(self._file.keys())

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> np.ndarray:
        try:
            return self._file.get_tensor(name)
        except (SafetensorError, TypeError, AttributeError) as error:  # The last two: an odd dtype.
            raise UserError(f"cannot be read as safetensors: {error}") from None


def _dequantized(values: np.ndarray, *scale_and_zero: np.ndarray, axis: int, size: int) -> Any:
    """Undoes ONNX's quantisation, in which each block of `size` values has a scale and a zero."""
    blocks = np.arange(values.shape[axis]) // size
    scale, zero = (x.astype(np.float32).take(blocks, axis) for x in scale_and_zero)
    return (values - zero) * scale


def read_onnx(path: Path) -> dict[str, np.ndarray]:
    """Reads an ONNX file's weights under PyTorch's names for them, such as "Conv.3.bias".

    An operator is named by its type and its place among those of that type.
    """
    import onnx  # Only a pretrained model's first use needs it.

    graph, counts = onnx.load(path, load_external_data=False).graph, Counter[str]()
    tensors: dict[str, np.ndarray] = {}
    known: dict[str, Any] = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer
    }
    for node in graph.node:
        inputs: list[Any] = [known.get(name) for name in node.input]
        first, *rest = inputs or [None]
        if first is not None and node.op_type == "DequantizeLinear":
            given = {attribute.name: attribute.i for attribute in node.attribute}
            blocks = {"axis": given["axis"], "size": given["block_size"]}
            known[node.output[0]] = _dequantized(first, *rest, **blocks)
        elif first is not None and node.op_type == "Reshape":
            known[node.output[0]] = first.reshape(rest[0])
        else:
            named = zip(_NORM_NAMES, rest, strict=False)
            prefix = f"{node.op_type}.{counts[node.op_type]}"
            tensors |= {f"{prefix}.{name}": value for name, value in named if value is not None}
            counts[node.op_type] += 1
    return tensors


def take(tensors: Tensors, name: str, *shapes: tuple[int, ...]) -> np.ndarray:
    """Gives a tensor as float32, if it has one of the expected shapes."""
    if name not in tensors:
        raise UserError(f"the tensor {name} is missing")
    if (tensor := tensors[name]).shape not in shapes:
        raise UserError(f"{name} has shape {tensor.shape}, not {shapes[0]}")
    return tensor.astype(np.float32, copy=False)


def take_kernel(tensors: Tensors, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Gives PyTorch's `name.weight` as a kernel of `shape`, which ends in (inputs, outputs).

    A dense layer and a 1 x 1 convolution can stand for each other.
    """
    *window, inputs, outputs = shape
    shapes = [(outputs, inputs, *window)]
    if window in ([], [1, 1]):
        shapes += [(outputs, inputs), (outputs, inputs, 1, 1)]
    weight = take(tensors, f"{name}.weight", *shapes).reshape(outputs, inputs, -1)
    return weight.T.reshape(shape)


def take_batch_norm(tensors: Tensors, name: str, channels: int) -> list[np.ndarray]:
    """Gives a BatchNorm's scale, bias, mean and variance."""
    return [take(tensors, f"{name}.{key}", (channels,)) for key in _NORM_NAMES]


class Named(NamedTuple):
    """A row of a name map: a layer with a kernel, and PyTorch's names for it and its BatchNorm."""

    layer: Any
    name: str
    norm: str | None = None


def _values_of(row: Named, tensors: Tensors) -> Iterable[tuple[Any, np.ndarray]]:
    layer, (*_, outputs) = row.layer, row.layer.kernel.shape
    kernel = take_kernel(tensors, row.name, layer.kernel.shape)
    if row.norm is None:
        return (layer.kernel, kernel), (layer.bias, take(tensors, f"{row.name}.bias", (outputs,)))
    statistics = take_batch_norm(tensors, row.norm, outputs)
    if layer.norm is None:
        folded = fold_batch_norm(kernel, *statistics, epsilon=layer.epsilon)
        return zip((layer.kernel, layer.bias), folded, strict=True)
    variables = (getattr(layer.norm, name) for name in _NORM_NAMES.values())
    return (layer.kernel, kernel), *zip(variables, statistics, strict=True)


def load_weights(name_map: Iterable[Named], tensors: Tensors) -> None:
    """Sets layers from a PyTorch state dict. One without BatchNorm gets the file's folded in."""
    for row in name_map:
        for variable, value in _values_of(row, tensors):
            variable.set_value(jax.device_put(value))
