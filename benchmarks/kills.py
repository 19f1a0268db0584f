"""Kills training with SIGKILL, resumes it, and compares the end with that of a run left alone.

python -m benchmarks.kills [TASK...] [--kills 50] [--seed 0]

A process that is to be killed saves far more often than usual, and half of the kills aim at a save.
"""

import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

import jax
import tyro

from benchmarks.generated import tiny_run
from benchmarks.timing import print_header, print_row
from jaxvision import cli, tasks
from jaxvision.run import Run
from jaxvision.training import best_figures, loop
from jaxvision.training.checkpoints import read_arrays, saved
from jaxvision.training.logs import read_log

type Main = Callable[[Sequence[str]], None]

# Each life is forked from a process that has done the imports, which are much of its cost.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["jaxvision.training", "grain", "jaxvision.plots.charts", "orbax.checkpoint", "tensorboardX"]
)


class Outcome(NamedTuple):
    kills: int
    during_a_save: int
    runs: int
    identical: int


def _live(main: Main, arguments: list[str], messages: Path, save_every: float) -> None:
    loop.SAVE_EVERY_SECONDS = save_every
    cache = jax.config.jax_compilation_cache_dir or str(messages.with_name("compiled"))
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    sys.stderr = messages.open("w", buffering=1)
    main(arguments)


def _unfinished_saves(run: Path) -> set[Path]:
    return {path for path in run.glob("checkpoints/*/*") if not path.name.isdigit()}


def _result(run: Path) -> tuple:
    """The bytes of the last state and of the best weights, and the figures of those."""
    last, best = (read_arrays(saved(run, which)[0]) for which in ("latest", "best"))
    return *({k: v.tobytes() for k, v in arrays.items()} for arrays in (last, best)), best_figures(
        run
    )


class Life:
    """One process's work on a run."""

    def __init__(self, main: Main, arguments: list[str], run: Path, save_every: float = 60) -> None:
        self._run, self._messages = run, run.with_suffix(".txt")
        self._earlier_logs = self._logs()
        arguments = [*arguments, "--out", str(run)]
        self._process: BaseProcess = _FORKS.Process(
            target=_live, args=(main, arguments, self._messages, save_every), daemon=True
        )
        self._process.start()

    def _logs(self) -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in self._run.glob("tensorboard/*")}

    def _wait_for(self, condition: Callable[[], object]) -> None:
        while self._process.is_alive() and not condition():
            time.sleep(0.01)

    def kill_after(self, step: int, delay: float, *, in_a_save: bool) -> bool:
        """Returns whether there was still something to kill."""
        self._wait_for(lambda: self._logs() != self._earlier_logs)
        step = max([step, *(row["step"] + 1 for row in read_log(self._run))])
        self._wait_for(lambda: any(row["step"] >= step for row in read_log(self._run)))
        self._wait_for(lambda: not in_a_save or _unfinished_saves(self._run))
        time.sleep(delay)
        self._process.kill()
        return self.end() != 0

    def end(self) -> int:
        self._process.join()
        if self._process.exitcode not in (0, -9):
            raise RuntimeError(f"{self._run.name} failed:\n{self._messages.read_text()}")
        return self._process.exitcode


def try_kills(
    arguments: list[str], kills: int, folder: Path, seed: int, main: Main = cli.main
) -> Outcome:
    """Kills runs of `jaxvision ARGUMENTS` this many times in all, and lets each finish."""
    Life(main, arguments, alone := folder / "alone").end()
    rng, steps = random.Random(seed), Run.open(alone).steps
    landed = during_a_save = runs = identical = 0
    while landed < kills:
        run, runs = folder / f"killed-{runs}", runs + 1
        for step in sorted(rng.randint(1, steps) for _ in range(kills - landed)):
            aimed = landed % 2 == 0
            life = Life(main, arguments, run, save_every=0.5 if aimed else 2)
            if not life.kill_after(step, rng.uniform(0, 0.2), in_a_save=aimed):
                break
            landed, during_a_save = landed + 1, during_a_save + bool(_unfinished_saves(run))
        Life(main, arguments, run).end()
        identical += Run.open(run).finished and _result(run) == _result(alone)
    return Outcome(landed, during_a_save, runs, identical)


def main(names: tuple[str, ...] = tuple(tasks.TASKS), /, kills: int = 50, seed: int = 0) -> None:
    """The kills are shared among the tasks."""
    print_header("task", "kills", "during a save", "runs", "ended bit for bit the same")
    outcomes = []
    for index, task in enumerate(names):
        with tempfile.TemporaryDirectory() as folder:
            arguments, share = tiny_run(task, Path(folder)), len(range(index, kills, len(names)))
            outcomes.append(try_kills(arguments, share, Path(folder), seed + index))
        print_row(task, *outcomes[-1])
    sys.exit(any(outcome.identical != outcome.runs for outcome in outcomes))


if __name__ == "__main__":
    tyro.cli(main)
