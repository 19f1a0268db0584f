"""The real loop and budget against a simulated clock."""

import contextlib
import itertools
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from jaxvision import training
from jaxvision.training import loop


class Machine:
    """Stands in for the clock, the state, the step and the validation, and only passes time."""

    average, step = (), 0

    def __init__(self, start, compiling, pace, first_validation, validation):
        self.elapsed, self.stepping = start, 0.0
        self._steps = itertools.chain([compiling], itertools.repeat(pace))
        self._validations = itertools.chain([first_validation], itertools.repeat(0))
        self._validation = validation

    def __call__(self, state, batch):
        self.elapsed += (seconds := next(self._steps))
        self.stepping += seconds * bool(self.step)
        self.step += 1
        return self, None

    def measure(self, model):
        self.elapsed += next(self._validations) + self._validation
        return {}

    def with_length(self, steps):
        return self

    def model(self):
        return self


def nothing(*arguments, **options):
    pass


@pytest.fixture
def simulate(monkeypatch):
    bar = SimpleNamespace(add_task=nothing, update=nothing)
    monkeypatch.setattr(loop, "progress_bar", lambda: contextlib.nullcontext(bar))
    monkeypatch.setattr(loop, "feed", lambda *_: (["."] for _ in itertools.count()))
    monkeypatch.setattr(loop.jax, "block_until_ready", nothing)
    monkeypatch.setattr(loop.jax, "process_count", lambda: 1)

    def run(machine, seconds, cost, validated_start=False):
        monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: machine.elapsed))
        monkeypatch.setattr(loop, "say", (said := []).append)
        budget = training.Budget(seconds=seconds, clock=machine)
        budget.validation_compiled = validated_start
        validation = training.Validation(machine.measure, None, cost)
        recorder = SimpleNamespace(add=nothing, flush=nothing, status="")
        checkpoints = Mock(best={"step": 0})
        looping = loop._Loop(None, budget, validation, checkpoints, Mock(), recorder)
        looping.run(machine, machine, None, threading.Event())
        machine.elapsed += 2  # Closing.
        return "too short to train" in "".join(said)

    return run


@pytest.mark.parametrize("seconds", [20, 70, 300])
@pytest.mark.parametrize("steps_in_the_time", [30, 300, 3000])
def test_a_timed_run_uses_its_time_or_says_that_it_was_too_short(
    simulate, seconds, steps_in_the_time
):
    pace = seconds / steps_in_the_time
    shares = itertools.product([0.01, 0.15, 0.6, 1.1], [0, 0.08, 0.3], [0.002, 0.03, 0.15])
    for (compiling, first, each), error in itertools.product(shares, [0.1, 1, 2]):
        times = (share * seconds for share in (compiling, first, each))
        machine = Machine(3, next(times), pace, *times)
        too_short = simulate(machine, seconds, cost=error * each * seconds / pace)
        case = compiling, first, each, error, machine.step, machine.elapsed
        assert too_short == (machine.step < 40), case
        assert too_short or machine.elapsed >= 0.9 * seconds, case
        if not too_short and error == 1:  # Nothing tells how long a validation will compile.
            assert machine.elapsed < (1.05 + first) * seconds + 1, case


def test_a_slow_first_validation_is_not_expected_again(simulate):
    machine = Machine(10, compiling=40, pace=0.05, first_validation=25, validation=0.5)
    simulate(machine, 300, cost=20)
    assert machine.stepping > 0.95 * (300 - 10 - 40 - 25 - 10 * 0.5)


def test_time_is_kept_for_the_validation_to_compile_after_a_trial_step(simulate):
    machine = Machine(3 + 200, compiling=0.5, pace=0.5, first_validation=8, validation=16)
    simulate(machine, 300, cost=32)
    assert 290 < machine.elapsed <= 300


def test_no_time_is_kept_for_compiling_once_the_start_is_validated(simulate):
    machine = Machine(110, compiling=5, pace=0.1, first_validation=0, validation=4)
    simulate(machine, 150, cost=40, validated_start=True)
    assert 146 < machine.elapsed <= 151


def test_validations_that_turn_out_slow_become_fewer(simulate):
    machine = Machine(0, compiling=5, pace=0.02, first_validation=0, validation=8)
    simulate(machine, 100, cost=10)
    assert machine.stepping > 55
