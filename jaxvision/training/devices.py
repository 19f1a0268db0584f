"""What the devices can do, for choosing sizes before anything has been timed."""

import math
import os

import jax

# Multiply-adds a second that training sustains, to within a factor of two or so.
_CPU_CORE = 22e9
_ACCELERATOR = 15e12
_STARTUP_SECONDS = 15


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def multiply_adds_per_second() -> float:
    # Small batches stop gaining from more cores at about eight.
    return _CPU_CORE * min(_cores(), 8) if on_cpu() else _ACCELERATOR * jax.local_device_count()


def work_allowed(seconds: float | None) -> float:
    """The multiply-adds that a run of this length can spend on training."""
    if seconds is None:
        return math.inf
    return max(seconds - _STARTUP_SECONDS, seconds / 4) * multiply_adds_per_second()


def describe_devices() -> str:
    if on_cpu():
        return f"{jax.local_device_count()} CPU device(s) on {_cores()} cores, float32"
    return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}, bfloat16"
