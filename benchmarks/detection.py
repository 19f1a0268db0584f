"""YOLO's test AP, wall time and peak memory through the commands, from an empty cache.

    python -m benchmarks.detection DATA... --seconds 150

With --peer SCRIPT it also runs `python SCRIPT frcnn DATA --seconds S`, which prints its test
scores as JSON.
"""

import json
import sys
import tempfile
from pathlib import Path

import tyro

from benchmarks.timing import print_header, print_row, time_process

JAXVISION = (sys.executable, "-m", "jaxvision")


def measure(source: str, seconds: float, options: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as run:
        train = ("train", "yolo", "--data", source, "--out", run, "--seconds", seconds, *options)
        process = time_process([*JAXVISION, *train], cold=True)
        scores = json.loads(time_process([*JAXVISION, "evaluate", run, "--json"]).output)
    report(source, "jaxvision", scores, process.seconds, process.peak_bytes)


def measure_peer(script: Path, source: str, seconds: float) -> None:
    process = time_process([sys.executable, script, "frcnn", source, "--seconds", seconds])
    scores = json.loads(process.output.splitlines()[-1])
    report(source, "torchvision Faster R-CNN", scores, process.seconds, process.peak_bytes)


def report(source: str, model: str, scores: dict, seconds: float, peak_bytes: int) -> None:
    figures = f"{scores['ap']:.3f}", f"{scores['ap50']:.3f}", f"{seconds:.0f}"
    print_row(Path(source).name, model, *figures, f"{peak_bytes / 1e9:.1f}")


def main(
    sources: list[str], /, seconds: float = 150, seed: int = 0, peer: Path | None = None
) -> None:
    print_header("data", "model", "AP", "AP50", "wall time, s", "peak memory, GB")
    for source in sources:
        measure(source, seconds, ("--seed", str(seed)))
        if peer:
            measure_peer(peer, source, seconds)


if __name__ == "__main__":
    tyro.cli(main)
