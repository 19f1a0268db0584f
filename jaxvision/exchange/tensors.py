"""A file of another library's weights, as NumPy arrays by name."""

import pickle
import re
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 that safetensors asks for by name)
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from jaxvision.errors import UserError

_TORCH_SUFFIXES = (".bin", ".ckpt", ".pt", ".pth")
_PREFIXES = re.compile(r"^(module\.|_orig_mod\.|model\.)+")
"""What DataParallel, `torch.compile` and Lightning put before the names."""
_WRAPPERS = ("model", "state_dict", "model_state_dict")
"""Where training scripts keep the weights in a checkpoint that also holds the optimiser."""


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return load_file(path)
    except (SafetensorError, TypeError, AttributeError) as error:  # The last two: an odd dtype.
        raise UserError(f"{path}: cannot be read as safetensors: {error}") from None


def _load_torch(torch: Any, path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(
            f"{path}: this is damaged or holds more than weights, and loading more could run "
            "code; save `model.state_dict()` alone"
        ) from None
    except Exception as error:  # What a damaged file raises depends on where the damage is.
        cause = getattr(error, "strerror", None) or "this is damaged, or not a PyTorch file"
        raise UserError(f"{path}: {cause}") from error


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError:
        raise UserError(
            f"{path}: a {path.suffix} file needs PyTorch: `pip install torch`, which is the "
            "`torch` extra, or give a .safetensors file"
        ) from None
    stored = _load_torch(torch, path)
    if not isinstance(stored, dict):
        raise UserError(f"{path}: holds a {type(stored).__name__}, not a state dict")
    stored = next((stored[key] for key in _WRAPPERS if isinstance(stored.get(key), dict)), stored)
    return {str(k): v.detach().float().numpy() for k, v in stored.items() if torch.is_tensor(v)}


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """All tensors as float32, under the bare model's names."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    read = _read_torch if path.suffix.lower() in _TORCH_SUFFIXES else _read_safetensors
    tensors = {}
    for name, tensor in read(path).items():
        tensor = tensor.astype(np.float32, copy=False)
        if not np.isfinite(tensor).all():
            raise UserError(f"{path}: {name} holds values that are not finite")
        tensors[_PREFIXES.sub("", name)] = tensor
    return tensors
