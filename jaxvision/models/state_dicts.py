"""Reading layers from a PyTorch state dict."""

from collections.abc import Mapping

import numpy as np

from jaxvision.errors import UserError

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
