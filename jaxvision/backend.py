"""The only code that asks which device this is, or whether a model is being exported."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import psutil

# Multiply-adds a second that training sustains, to within a factor of two or so.
_CPU_CORE, _ACCELERATOR = 22e9, 15e12
_STARTUP_SECONDS = 15
_MAX_LANES = 4
_NVIDIA_DRIVER = Path("/dev/nvidiactl")
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# These contexts belong to one thread, and `jit` keeps a separate trace for each of their values.
portable = jax.make_user_context(False)
"""Code that is built and traced `with portable(True)` holds no choice made for this machine."""
onnx_operators = jax.make_user_context(None)
"""While a model is traced for ONNX, the module with ONNX's own `nms` and `roi_align`."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def platform() -> str:
    return jax.default_backend()


def on_cpu() -> bool:
    return platform() == "cpu"


def lanes() -> int:
    """Counts the batches to run at once. Cores gain more from one each than from sharing one."""
    return min(usable_cores(), _MAX_LANES) if on_cpu() else jax.local_device_count()


def tuned_for_cpu() -> bool:
    """Tells whether to trace the forms that suit a CPU. An export is tuned for no device."""
    return on_cpu() and not portable.value


def compute_dtype() -> Any:
    """Gives bfloat16 on accelerators that have it, else float32. Parameters are always float32."""
    return jnp.float32 if portable.value or on_cpu() or _is_old_gpu() else jnp.bfloat16


def _is_old_gpu() -> bool:
    """NVIDIA's GPUs before Ampere, such as the T4, would only lose precision with bfloat16."""
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) < 8


def prediction_devices() -> list:
    """Lists the devices that share the batches of a predictor. CPU devices share their cores."""
    return jax.local_devices()[: 1 if on_cpu() else None]


def _memory_limits() -> Iterator[int]:
    """Yields the limits of this process's control groups, as containers and Slurm set them."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                yield int((_GROUPS / controller / folder / name).read_text())


@cache
def host_bytes() -> int:
    """Gives the memory of the machine, or of the container or job if that has less."""
    return min([psutil.virtual_memory().total, *_memory_limits()])


def device_bytes() -> float:
    """Gives the memory that JAX may use on one device. CPU devices share the machine's."""
    reported = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return reported or host_bytes() / jax.local_device_count()


def multiply_adds_per_second() -> float:
    if not on_cpu():
        return _ACCELERATOR * jax.device_count()
    # All processes must choose the same sizes, whatever their machines.
    cores = usable_cores() if jax.process_count() == 1 else 2 * jax.process_count()
    return _CPU_CORE * min(cores, 8)  # Small batches stop gaining from more cores at about eight.


def work_allowed(seconds: float | None) -> float:
    """Estimates the multiply-adds that a run of this length can spend on training."""
    if seconds is None:
        return math.inf
    return max(seconds - _STARTUP_SECONDS, seconds / 4) * multiply_adds_per_second()


def _misses_a_gpu() -> bool:
    asked_for_cpu = os.getenv("JAX_PLATFORMS") or os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return on_cpu() and _NVIDIA_DRIVER.exists() and not asked_for_cpu


def describe_devices() -> str:
    count, processes = jax.device_count(), jax.process_count()
    where = f" in {processes} processes" if processes > 1 else ""
    if not on_cpu():
        kind = jax.local_devices()[0].device_kind
        return f"{count} x {kind}{where}, {jnp.dtype(compute_dtype())}"
    described = f"{count} CPU device(s){where or f' on {usable_cores()} cores'}, float32"
    if _misses_a_gpu():
        described += (
            "\nThis machine has an NVIDIA GPU that JAX cannot see. Install jaxvision with its "
            "extra cuda12. The extra cuda13 needs a driver from 580 on, and a GPU from Turing on."
        )
    return described
