"""Timing a function or a whole command, and printing the rows."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax


class Timing(NamedTuple):
    first: float
    """Seconds of the first call, which includes compilation."""
    steady: float
    """The median seconds of a later call."""
    result: Any


class Process(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def _once(function: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - began, result


def time_calls(function: Callable[[], Any], *, seconds: float = 0.5) -> Timing:
    """Calls `function` for about `seconds`, at least three times, and waits for JAX's results."""
    first, result = _once(function)
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(_once(function)[0])
    return Timing(first, statistics.median(times), result)


def time_process(command: Sequence[Any], *, cold: bool = False) -> Process:
    """Runs a command to its end. `cold` gives it an empty compilation cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": cache} if cold else {})
        began = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment
        ) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    return Process(seconds, usage.ru_maxrss * 1024, output)


def print_header(*columns: str) -> None:
    """Starts a Markdown table."""
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_comparison(work: str, ours: Timing, peer: Timing | None) -> None:
    """A row under `print_header(*COMPARISON)`."""
    theirs = (f"{peer.steady * 1e3:.4g}", f"{peer.steady / ours.steady:.1f}x") if peer else ("", "")
    print_row(work, f"{ours.first - ours.steady:.2f}", f"{ours.steady * 1e3:.4g}", *theirs)


COMPARISON = ("work", "compile, s", "ours, ms", "peer, ms", "ratio")
