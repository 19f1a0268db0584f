"""Timing a function or a whole command, and printing the rows.

A suite is a module with `rows(quick: bool) -> Iterator[Row]`, listed in `__main__.py`. It checks
that both sides give the same answer. With `quick` it takes tiny sizes and imports no peer.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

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


class Timing(NamedTuple):
    first: float
    """Seconds of the first call, which includes compilation."""
    steady: float
    """The median seconds of a later call."""
    result: Any
    peak_bytes: int = 0
    """How far the later calls raised the process's memory; for a command, its peak."""


class Row(NamedTuple):
    work: str
    ours: Timing
    peer: Timing | None = None
    peer_name: str = ""


class Process(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def _once(function: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - began, result


def peak_of(process: int | str = "self") -> int:
    """The highest memory so far of a process that is running. Only Linux tells."""
    status = Path(f"/proc/{process}/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else 0


def _take_peak() -> int:
    """This process's highest memory since the last call."""
    if peak := peak_of():
        Path("/proc/self/clear_refs").write_text("5")
    return peak


def time_calls(function: Callable[[], Any], *, seconds: float = 0.3, calls: int = 3) -> Timing:
    """Calls `function` again for about `seconds`, `calls` times or more, and waits for JAX."""
    first, result = _once(function)
    _, before, times = _take_peak(), _take_peak(), []
    while len(times) < calls or sum(times) < seconds:
        times.append(_once(function)[0])
    return Timing(first, statistics.median(times), result, max(0, _take_peak() - before))


def time_torch(function: Callable[..., Any], *arrays: np.ndarray, **options: Any) -> Timing:
    """As `time_calls`, for a PyTorch function of these arrays as tensors."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = [torch.tensor(array, device=device) for array in arrays]
    wait = getattr(torch, device).synchronize
    return time_calls(lambda: (function(*tensors), wait())[0], **options)


def time_process(command: Sequence[Any], *, cold: bool = False) -> Process:
    """Runs a command to its end. `cold` gives it an empty compilation cache."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": folder} if cold else {})
        report = Path(folder, "report")
        watched = [sys.executable, "-c", _WATCHER, report, *map(str, command)]
        output = subprocess.check_output(watched, text=True, env=environment)
        seconds, kilobytes = map(float, report.read_text().split())
    return Process(seconds, int(1024 * kilobytes), output)


def time_command(command: Sequence[Any]) -> Timing:
    """A whole process, twice: the second finds what the first has cached."""
    first, second = time_process(command), time_process(command)
    return Timing(first.seconds, second.seconds, second.output, second.peak_bytes)


def time_once(command: Sequence[Any]) -> Timing:
    """A whole process that caches nothing, or takes too long to run twice."""
    seconds, peak_bytes, output = time_process(command)
    return Timing(seconds, seconds, output, peak_bytes)


def print_header(*columns: str) -> None:
    """Starts a Markdown table."""
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells: Any, file: Any = None) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", file=file, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def print_rows(rows: Iterable[Row]) -> None:
    print_header("work", "compile, s", "ours", "memory, MB", "peer", "its time", "ratio")
    for work, ours, peer, name in rows:
        compiling, memory = f"{max(0, ours.first - ours.steady):.1f}", round(ours.peak_bytes / 1e6)
        theirs = (duration(peer.steady), f"{peer.steady / ours.steady:.1f}x") if peer else ("", "")
        print_row(work, compiling, duration(ours.steady), memory, name if peer else "", *theirs)
