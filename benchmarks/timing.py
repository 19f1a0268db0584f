"""Timing a function or a whole command, and printing the rows."""

import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxvision import backend

JAXVISION = (sys.executable, "-m", "jaxvision")
# A child's peak memory starts at its parent's, so a small parent stands between.
_WATCHER = """
import pathlib, resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[2:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
pathlib.Path(sys.argv[1]).write_text(f"{time.perf_counter() - began} {peak}")
sys.exit(status)
"""


class Skipped(Exception):
    """Says what a benchmark needs that this machine lacks."""


class Timing(NamedTuple):
    seconds: float
    compiling: float | None = None
    """The seconds that the first call took more, where that was measured."""
    result: Any = None
    peak_bytes: int = 0
    """The peak memory of a command."""


class Row(NamedTuple):
    work: str
    ours: Timing
    peer: Timing | None = None
    peer_name: str = ""


def time_once(function: Callable[[], Any]) -> Timing:
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return Timing(time.perf_counter() - began, result=result)


def time_calls(function: Callable[[], Any], *, seconds: float = 0.3, calls: int = 3) -> Timing:
    """Gives the median of `calls` or more calls after the first, which take about `seconds`."""
    first, times = time_once(function), []
    while len(times) < calls or sum(times) < seconds:
        times.append(time_once(function).seconds)
    median = statistics.median(times)
    return Timing(median, max(0, first.seconds - median), first.result)


def time_torch(function: Callable[..., Any], *arrays: np.ndarray, **options: Any) -> Timing:
    """As `time_calls`, for a PyTorch function of these arrays as tensors."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = [torch.tensor(array, device=device) for array in arrays]
    wait = getattr(torch, device).synchronize
    return time_calls(lambda: (function(*tensors), wait())[0], **options)


def with_cache_in(folder: str | Path) -> dict[str, str]:
    """Gives the environment of a command that keeps its compiled code in this folder."""
    return os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder)}


def time_process(command: Sequence[Any], *, cache: str | Path | None = None) -> Timing:
    """Runs a command to its end, by default with an empty cache. The result is what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        watched = [sys.executable, "-c", _WATCHER, report, *map(str, command)]
        output = subprocess.check_output(watched, text=True, env=with_cache_in(cache or folder))
        seconds, kilobytes = map(float, report.read_text().split())
    return Timing(seconds, result=output, peak_bytes=int(1024 * kilobytes))


def time_command(command: Sequence[Any], *, cache: Path | None = None) -> Timing:
    """Times a command's second use, which finds what the first has compiled."""
    with tempfile.TemporaryDirectory() as folder:
        first, second = (time_process(command, cache=cache or folder) for _ in range(2))
    return second._replace(compiling=max(0, first.seconds - second.seconds))


def describe_machine() -> str:
    """Names the CPU, its widest vector instructions and the devices. Linux tells the first two."""
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info, re.MULTILINE))
    flags = fields.get("flags", "").split()
    vectors = [name for name in ("avx512_bf16", "avx512f", "avx2") if name in flags][:1]
    family = [f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    name = fields.get("model name", platform.processor())
    return f"{name} ({', '.join(family + vectors)}), {backend.describe_devices()}"


def print_header(*columns: str) -> None:
    """Starts a Markdown table."""
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells: Any, file: Any = None) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", file=file, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


COLUMNS = ("work", "ours", "compiling", "memory", "peer", "its time", "ratio")


def cells_of(row: Row) -> tuple[str, ...]:
    work, ours, peer, name = row
    compiling = "" if ours.compiling is None else f"{ours.compiling:.1f} s"
    memory = f"{ours.peak_bytes / 1e9:.1f} GB" if ours.peak_bytes else ""
    theirs = peer and (name, duration(peer.seconds), f"{peer.seconds / ours.seconds:.1f}x")
    return work, duration(ours.seconds), compiling, memory, *(theirs or ("", "", ""))
