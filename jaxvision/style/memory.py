"""Refusing a size that cannot fit, before any work is done."""

import os

import jax

from jaxvision.errors import UserError
from jaxvision.training.devices import on_cpu

# Measured with VGG-16 in float32. bfloat16 needs half as much for each pixel.
_FIXED_BYTES = 0.8e9
_BYTES_PER_PIXEL = 2800


def _device_bytes() -> float:
    if on_cpu():
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / jax.local_device_count()
    return jax.local_devices()[0].memory_stats()["bytes_limit"]


def require_memory(name: object, shape: tuple[int, int], remedy: str, *, batch: int = 1) -> None:
    """Raises a UserError unless `batch` pictures of this shape can go through VGG and back."""
    pixels = batch * shape[0] * shape[1]
    needed = _FIXED_BYTES + pixels * _BYTES_PER_PIXEL / (1 if on_cpu() else 2)
    if needed > _device_bytes():
        raise UserError(
            f"{name}: {shape[1]} x {shape[0]} pixels need about {needed / 1e9:.1f} GB, but the "
            f"device has {_device_bytes() / 1e9:.1f} GB; use a smaller {remedy}"
        )
