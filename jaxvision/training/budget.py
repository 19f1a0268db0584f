"""How long a run is: a number of steps, or as many as fit in a number of seconds."""

import dataclasses
import statistics
from collections.abc import Callable

from jaxvision.config.clock import Clock
from jaxvision.errors import UserError
from jaxvision.training.optimizers import WARMUP_STEPS

_VALIDATION_SHARE = 0.04
_MAX_VALIDATIONS = 10
_CLOSING_SECONDS = 4.0
"""For the last checkpoint, the curves and leaving Python."""


def count_validations(steps: int, cost: float) -> int:
    """How many validations, each as slow as `cost` steps, a run can afford."""
    return max(1, min(int(_VALIDATION_SHARE * steps / max(cost, 1)), _MAX_VALIDATIONS))


@dataclasses.dataclass(kw_only=True)
class Budget:
    """Give `steps`, or `seconds` on `clock`, from which the first steps' times fix `steps`."""

    steps: int | None = None
    seconds: float | None = None
    clock: Clock = dataclasses.field(default_factory=Clock)
    on_change: Callable[[int], None] = lambda steps: None
    """Told the number of steps, to store it for a resume."""
    _step_times: list[float] = dataclasses.field(default_factory=list, init=False)
    _validation_times: list[float] = dataclasses.field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        length = self.seconds if self.steps is None else self.steps
        if length is None or length <= 0:
            raise UserError("a budget needs a number of steps or seconds above 0")

    def note_validation(self, seconds: float) -> None:
        self._validation_times.append(seconds)

    def note_step(self, done: int, seconds: float, validation_cost: float) -> None:
        """Fixes the number of steps during the warm-up.

        Should the machine turn out slower than it was then, the run is cut to end in time. That
        waits for half time, so that a passing slowdown can even out.
        """
        if self.seconds is None:
            return
        self._step_times.append(seconds)
        late = self.clock.elapsed > self.seconds / 2
        if self.steps is None:
            ready = len(self._step_times) >= (3 if late else WARMUP_STEPS - 2)
        else:
            ready = late and done % 10 == 0
        if ready:
            affordable = done + max(1, self._steps_left(done, validation_cost))
            if self.steps is None or affordable < self.steps:
                self.steps = affordable
                self.on_change(affordable)

    def _steps_left(self, done: int, validation_cost: float) -> int:
        assert self.seconds is not None
        compiling, *times = self._step_times
        pace = statistics.median(times) if self.steps is None else statistics.fmean(times[-200:])
        seconds = self.seconds - self.clock.elapsed - _CLOSING_SECONDS
        total = self.steps or done + int(seconds / pace)
        validations = count_validations(total, validation_cost) - len(self._validation_times)
        if not self._validation_times:
            seconds -= compiling / 2  # The first validation compiles too, without a backward pass.
        each = min(self._validation_times, default=validation_cost * pace)
        return int((seconds - max(validations, 1) * each) / pace)
