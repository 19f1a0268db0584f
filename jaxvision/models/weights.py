"""Pretrained weights from the Hugging Face hub, or from a local safetensors file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from jaxvision.errors import UserError

_FILE = "model.safetensors"


def fetch_weights(repository: str) -> Path:
    """The repository's weights in the hub's cache. Only the first call uses the network."""
    import huggingface_hub  # Slow to import, and a restored run never needs it.

    cached = huggingface_hub.try_to_load_from_cache(repository, _FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _FILE))
    except Exception as error:  # The hub passes on whatever its HTTP client raises.
        raise UserError(
            f"{repository}: cannot download the weights from huggingface.co "
            f"({type(error).__name__}); connect once, or give a local {_FILE} with --weights"
        ) from error


def read_tensors(path: Path, shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Just the named tensors of a safetensors file, as float32, checked against their shapes."""
    try:
        with safe_open(path, "np") as file:
            tensors = {name: file.get_tensor(name).astype(np.float32) for name in shapes}
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path}: not the safetensors weights of this network: {error}") from None
    for name, shape in shapes.items():
        if tensors[name].shape != shape:
            raise UserError(f"{path}: {name} has shape {tensors[name].shape}, not {shape}")
    return tensors


Tensors = Mapping[str, np.ndarray]


def take(tensors: Tensors, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in tensors:
        raise UserError(f"the tensor {name} is missing")
    if tensors[name].shape != shape:
        raise UserError(f"{name} has shape {tensors[name].shape}, not {shape}")
    return tensors[name].astype(np.float32)


def gain_and_bias(
    tensors: Tensors, norm: str, size: int, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """A BatchNorm in evaluation mode, as x * gain + bias."""
    scale, bias, mean, variance = (
        take(tensors, f"{norm}.{key}", (size,))
        for key in ("weight", "bias", "running_mean", "running_var")
    )
    gain = scale / np.sqrt(variance + epsilon)
    return gain, bias - mean * gain
