"""Trains in two processes on loopback, and in one with two devices, and compares the weights.

python -m benchmarks.processes [TASK...]
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tyro

from benchmarks.generated import tiny_run
from benchmarks.timing import JAXVISION, print_header, print_row
from jaxvision import tasks
from jaxvision.training.checkpoints import read_arrays, saved


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def train(arguments: list[str], run: Path, processes: int) -> dict[str, np.ndarray]:
    """The last state of a run on two CPU devices in all."""
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(2 // processes)}
    command = [*JAXVISION, *arguments, "--epochs", "1", "--out", str(run)]
    launch = ["--coordinator", free_address(), "--processes", str(processes), "--process-id"]
    lines = [[*command, *launch, str(i)] for i in range(processes)] if processes > 1 else [command]
    started = [
        subprocess.Popen(line, env=os.environ | devices, stdout=subprocess.DEVNULL)
        for line in lines
    ]
    if any([process.wait() for process in started]):  # noqa: C419 (waits for all)
        raise RuntimeError(f"{run.name} failed")
    return read_arrays(saved(run, "latest")[0])


def main(names: tuple[str, ...] = tuple(tasks.TASKS), /) -> None:
    print_header("task", "steps", "largest difference")
    differences = []
    for task in names:
        with tempfile.TemporaryDirectory() as folder:
            arguments = tiny_run(task, Path(folder))
            two, one = (train(arguments, Path(folder, f"in-{n}"), n) for n in (2, 1))
        difference = max(np.abs(np.float64(two[name]) - one[name]).max() for name in one)
        print_row(task, one["step"], f"{difference:.2g}")
        differences.append(difference)
    sys.exit(not np.max(differences) < 1e-5)


if __name__ == "__main__":
    tyro.cli(main)
