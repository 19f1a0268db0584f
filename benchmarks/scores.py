"""A task's test scores, wall time and peak memory through the commands, from an empty cache.

    python -m benchmarks.scores TASK DATA... --seconds 150 [--options "--backbone tiny"] [--out DIR]

With --peer COMMAND it also runs `COMMAND DATA`, which prints its test scores as JSON, as
"python -m benchmarks.peers faces --seconds 300" does.
"""

import json
import shlex
import tempfile
from pathlib import Path

import tyro

from benchmarks.timing import JAXVISION, Timing, print_header, print_row, time_process
from benchmarks.training import training_step


def report(source: str, model: str, scores: dict, process: Timing) -> None:
    figures = ", ".join(f"{name} {x:.3f}" for name, x in scores.items() if isinstance(x, float))
    memory = f"{process.peak_bytes / 1e9:.1f}"
    print_row(Path(source).name, model, f"{process.seconds:.0f}", memory, figures)


def measure(task: str, source: str, run: Path, options: list) -> None:
    train = ("train", task, "--data", source, "--out", run, *options)
    process = time_process([*JAXVISION, *train])
    scores = json.loads(time_process([*JAXVISION, "evaluate", run, "--json"]).result)
    speed, waiting = training_step(run)
    report(source, task, scores | {"images_per_second": speed, "input_wait": waiting}, process)


def main(
    task: str,
    sources: list[str],
    /,
    seconds: float = 150,
    options: str = "",
    out: Path | None = None,
    peer: str | None = None,
) -> None:
    print_header("data", "model", "wall time, s", "peak memory, GB", "scores")
    with tempfile.TemporaryDirectory() as scratch:
        for source in sources:
            run = Path(out or scratch, f"{task}-{Path(source).name}")
            measure(task, source, run, ["--seconds", seconds, *shlex.split(options)])
            if peer:
                process = time_process([*shlex.split(peer), source])
                report(source, "peer", json.loads(process.result.splitlines()[-1]), process)


if __name__ == "__main__":
    tyro.cli(main)
