"""The one training loop."""

import math
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxvision.console import progress_bar, say
from jaxvision.errors import UserError
from jaxvision.training.budget import REVIEW_EVERY, SAVING_STEPS, Budget, count_validations
from jaxvision.training.distributed import gather, on_first
from jaxvision.training.feeding import feed
from jaxvision.training.first_steps import has_record, recording, refuse_other_training
from jaxvision.training.guards import locked_together, stop_requests
from jaxvision.training.logs import Log, draw_curves
from jaxvision.training.saving import Checkpoints, resume
from jaxvision.training.state import UNKNOWN_LENGTH, TrainState, count_rows
from jaxvision.training.step import Metrics, Step

if TYPE_CHECKING:
    import grain

SAVE_EVERY_SECONDS = 60
_PEAK, _START = "highest_score", "score_at_start"


class Validation(NamedTuple):
    """How a run measures its network on held-out data, and chooses its best checkpoint."""

    measure: Callable[[Any], dict[str, Any]]
    """Gives metrics for a model in evaluation mode. They are stored with the best checkpoint."""
    score: str | None
    """The metric whose highest value marks the best checkpoint. With None the last is best."""
    cost: float = 1
    """About how many training steps take as long as one validation."""
    images: int | None = None
    """How many images a score from 0 to 1 is measured on. The fewer, the larger its `noise`."""
    lower_is_better: bool = False
    prefers_last: bool = False
    """Keep the last checkpoint, unless it scores worse than a validated start."""
    start: int = 0
    """The best checkpoint up to this step gives way only to one that scores at least as well."""
    unlogged: tuple[str, ...] = ()
    """Metrics that are stored with the best checkpoint, but left out of the log."""

    @property
    def noise(self) -> float:
        """A lead up to this may be luck, so the later checkpoint, trained for longer, is kept."""
        if self.prefers_last:
            return math.inf
        return 0.2 / math.sqrt(self.images) if self.images else 0

    def _value(self, metrics: dict[str, Any]) -> float:
        return (-1 if self.lower_is_better else 1) * (metrics[self.score or ""] or 0)

    def as_best(self, metrics: dict[str, Any], best: dict[str, Any] | None) -> dict | None:
        """Gives what to store with a checkpoint that should replace `best`, or else None."""
        if not (best and self.score):
            return metrics
        own, peak = self._value(metrics), best.get(_PEAK, self._value(best))
        floor = self._value(best) if best["step"] <= self.start else best.get(_START, -math.inf)
        if math.isnan(own) or own < max(peak - self.noise, floor):
            return None
        # The peak is carried along, so that many small falls cannot add up.
        marks = {_PEAK: peak if own < peak else -math.inf, _START: floor}
        return metrics | {name: mark for name, mark in marks.items() if math.isfinite(mark)}


NO_VALIDATION = Validation(lambda model: {}, score=None, cost=SAVING_STEPS)


def _format(metrics: dict[str, Any]) -> str:
    return "  ".join(f"{name} {value:.3f}" for name, value in metrics.items() if value is not None)


class _Recorder:
    """Collects the steps' metrics, and reads them from the device only to log them."""

    def __init__(self, log: Log, folder: Path, watch: Callable[[int, dict], None] | None) -> None:
        self._log, self._folder, self._watch = log, folder, watch
        self._pending: list[Metrics] = []
        self._images, self._seconds, self._waited = 0, 0.0, 0.0
        self.status = "compiling"

    def add(self, metrics: Metrics, images: int, seconds: float, waited: float) -> None:
        self._pending.append(metrics)
        self._images += images
        self._seconds += seconds
        self._waited += waited

    def flush(self, done: int) -> None:
        if not self._pending:
            return
        rows = jax.device_get(self._pending)
        for number, row in enumerate(rows, start=done - len(rows) + 1):
            if not math.isfinite(row["loss"] + row["gradient_norm"]):
                raise _diverged(self._folder, number)
        means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        speed = self._images / self._seconds
        timing = {"images_per_second": speed, "input_wait": self._waited / self._seconds}
        self._log.write(done, "train", means | timing)
        self._pending, self._images, self._seconds, self._waited = [], 0, 0.0, 0.0
        self.status = f"loss {means['loss']:.3f}  {speed:,.0f} images/s"
        if self._watch:
            self._watch(done, means)


def _diverged(folder: Path, step: int) -> UserError:
    return UserError(
        f"{folder}: step {step}: the loss or its gradient is not finite, so training stopped; "
        "earlier checkpoints are untouched; try a lower --learning-rate in a new run"
    )


class _Loop:
    def __init__(
        self,
        folder: Path,
        budget: Budget,
        validation: Validation,
        checkpoints: Checkpoints,
        log: Log,
        recorder: _Recorder,
    ) -> None:
        self._folder, self._budget, self._validation = folder, budget, validation
        self._checkpoints, self._log, self._recorder = checkpoints, log, recorder
        self._saved_at, self._validations = time.monotonic(), 0
        self._validation_cost = validation.cost
        """In steps. A timed run raises the estimate to what it measures."""

    def run(
        self, state: TrainState, step: Step, batches: "grain.MapDataset", stop: threading.Event
    ) -> TrainState:
        done, total, previous = int(state.step), None, None
        self._validations = self._validations_due(done)
        stream, began = feed(batches, done), time.monotonic()
        with closing(stream), progress_bar() as bar:
            task = bar.add_task("Training", total=None, status="")
            while done < (self._budget.steps or UNKNOWN_LENGTH):
                if total != self._budget.steps:
                    total = self._budget.steps
                    state = state.with_length(total or UNKNOWN_LENGTH)
                bar.update(task, completed=done, total=total, status=self._recorder.status)
                asked, batch = time.monotonic(), next(stream)
                waited = time.monotonic() - asked
                state, metrics = step(state, batch)
                jax.block_until_ready(previous or metrics)  # One step ahead keeps the device busy.
                done, previous, seconds = done + 1, metrics, time.monotonic() - began
                images = count_rows(batch) * jax.process_count()
                self._recorder.add(metrics, images, seconds, waited)
                self._budget.note_step(seconds)
                # Logging waits for the step in flight, so its time is training's too.
                began += seconds + self._after_step(state, done, *self._agree(done, stop))
        if not self._checkpoints.best:  # It was lost after the last step.
            self._timed_validation(state, done)
        if shortfall := self._budget.shortfall():
            say(shortfall)
        return state

    def _agree(self, done: int, stop: threading.Event) -> tuple[bool, bool]:
        """Decides whether to save and whether to stop, and settles the run's length.

        These hang on clocks and signals, which differ between processes. Asking them all makes
        the devices wait, so that is not done at every step.
        """
        if jax.process_count() > 1 and self._budget.steps and done % REVIEW_EVERY:
            return False, False
        budget = self._budget
        overdue = time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS
        own = budget.affordable(done, self._validation_cost) or 0, budget.measured_validation_cost()
        steps, costs, saves, stops = gather(*own, overdue, stop.is_set()).T
        budget.settle(int(steps[0]))
        self._validation_cost = max(self._validation.cost, int(costs[0]))
        return bool(saves.any()), bool(stops.any())

    def _validations_due(self, done: int) -> int:
        total = self._budget.steps or UNKNOWN_LENGTH
        return done * count_validations(total, self._validation_cost) // total

    def _after_step(self, state: TrainState, done: int, overdue: bool, stopping: bool) -> float:
        """Logs, validates and saves where due, and returns the seconds that the last two took."""
        validating = self._validations_due(done) > self._validations or done == self._budget.steps
        saving = validating or stopping or overdue
        if saving or done % max(10, (self._budget.steps or 0) // 1000) == 0:
            self._recorder.flush(done)
        if not saving:
            return 0
        began = time.monotonic()
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(state.average)):
            raise _diverged(self._folder, done)
        if validating:
            self._timed_validation(state, done)
        self._checkpoints.save_latest(state)
        self._saved_at = time.monotonic()
        if stopping:
            say(f"Saving step {done}. The same command resumes from there.")
            raise KeyboardInterrupt
        return self._saved_at - began

    def _timed_validation(self, state: TrainState, done: int) -> None:
        began, self._validations = time.monotonic(), self._validations_due(done)
        self.validate(state, done)
        self._budget.note_validation(time.monotonic() - began)

    def validate(self, state: TrainState, done: int) -> None:
        model, best = state.model(), self._checkpoints.best
        if metrics := on_first(lambda: self._validation.measure(model)):
            logged = {k: v for k, v in metrics.items() if k not in self._validation.unlogged}
            self._log.write(done, "val", logged)
            when = f"step {done}/{self._budget.steps}" if done else "at the start"
            say(f"{when}  validation: {_format(logged)}")
        if best and best["step"] >= done:
            return  # A resumed run has come this way before.
        if (stored := self._validation.as_best(metrics, best)) is not None:
            self._checkpoints.save_best(done, model, stored)


def own_share(batches: "grain.MapDataset") -> "grain.MapDataset":
    """Gives this process's part of each batch."""
    from jaxvision.data.shares import share_of  # Imports Grain.

    return share_of(batches, jax.process_index(), jax.process_count())


def _forget_an_untrained_start(folder: Path) -> None:
    """Drops first weights that were saved but never trained, as they may be another network's."""
    if not has_record(folder):
        shutil.rmtree(folder / "checkpoints" / "best" / "0", ignore_errors=True)


def fit(
    state: TrainState,
    step: Step,
    batches: "grain.MapDataset",
    *,
    folder: str | os.PathLike,
    budget: Budget,
    validation: Validation = NO_VALIDATION,
    watch: Callable[[int, dict[str, float]], None] | None = None,
    validate_start: bool = False,
    checked: bool = False,
) -> TrainState:
    """Trains until the budget is spent, with logs and checkpoints in `folder`.

    If `folder` has a checkpoint, training goes on from it exactly as if it had never stopped:
    step `i` always gets `batches[i]`. A folder that was trained with another loss, optimiser or
    network is refused, unless the caller has `checked` that already.

    `watch(step, metrics)` sees all that is logged, and may raise to stop the run. With
    `validate_start`, the first weights stay the best checkpoint until a later one scores as well.
    With several processes, each takes its share of `batches[i]`.
    """
    folder, batches = Path(folder), own_share(batches)
    with locked_together(folder):
        if not checked:
            refuse_other_training(folder, state, step, batches)
        state = resume(folder, state)
        if done := int(state.step):
            say(f"Resuming {folder} from step {done}.")
            if budget.steps is None and int(state.total_steps) != UNKNOWN_LENGTH:
                budget = Budget(steps=int(state.total_steps))
        elif validate_start:
            on_first(lambda: _forget_an_untrained_start(folder))
        with (
            stop_requests() as stop,  # Outermost, so that it covers the last save.
            closing(Checkpoints(folder)) as checkpoints,
            closing(Log(folder, done)) as log,
        ):
            loop = _Loop(
                folder, budget, validation, checkpoints, log, _Recorder(log, folder, watch)
            )
            if validate_start and not checkpoints.best and not done:
                loop.validate(state, 0)
                budget.validation_compiled = True
            state = loop.run(state, step if done else recording(step, folder), batches, stop)
        on_first(lambda: draw_curves(folder))
    return state
