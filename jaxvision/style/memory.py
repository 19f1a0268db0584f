"""Refusing a size that cannot fit, before any work is done."""

import math
import os
from pathlib import Path

import jax

from jaxvision.errors import UserError
from jaxvision.style.pictures import Shape
from jaxvision.training.devices import on_cpu

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Measured in float32. bfloat16 needs half as much for each pixel.
_FIXED_BYTES = 1e9
VGG_BYTES_PER_PIXEL = 2600
"""For VGG-16's value and gradient, with L-BFGS's history."""


def _host_bytes() -> float:
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else "max"
    return min(machine, int(limit)) if limit.isdigit() else machine


def _device_bytes() -> float:
    if on_cpu():
        return _host_bytes() / jax.local_device_count()
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)


def require_memory(
    name: object, shape: Shape, remedy: str, *, bytes_per_pixel: int = VGG_BYTES_PER_PIXEL
) -> None:
    needed = _FIXED_BYTES + math.prod(shape) * bytes_per_pixel / (1 if on_cpu() else 2)
    if needed > _device_bytes():
        raise UserError(
            f"{name}: {shape[1]} x {shape[0]} pixels need about {needed / 1e9:.1f} GB, but the "
            f"device has {_device_bytes() / 1e9:.1f} GB; use a smaller {remedy}"
        )
