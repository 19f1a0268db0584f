"""How long a run is: a number of steps, or as many as fit in a number of seconds."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable

from jaxvision.errors import UserError
from jaxvision.run import Clock
from jaxvision.training.optimizers import WARMUP_STEPS

SAVING_STEPS = 10
"""The two checkpoints that follow a validation take about as long as this many steps."""
_VALIDATION_SHARE = 0.04
_FOR_A_CURVE, _MAX_VALIDATIONS = 4, 10
_CLOSING_SECONDS = 4.0
"""For the last checkpoint, the curves and leaving Python."""
REVIEW_EVERY = 10
"""Steps between two looks at the clock."""


def count_validations(steps: int, cost: float) -> int:
    """Gives how many validations, each as slow as `cost` steps, a run makes.

    There are enough to draw a curve, unless they would take over a third as long as the steps.
    """
    ratio = steps / max(cost, 1)
    count = max(1, min(ratio / 3, _FOR_A_CURVE), _VALIDATION_SHARE * ratio)
    return int(min(count, _MAX_VALIDATIONS))


@dataclasses.dataclass(kw_only=True)
class Budget:
    """Give `steps`, or `seconds` on `clock`, from which the steps' times decide `steps`."""

    steps: int | None = None
    seconds: float | None = None
    clock: Clock = dataclasses.field(default_factory=Clock)
    on_change: Callable[[int], None] = lambda steps: None
    """Told the number of steps, to store it for a resume."""
    _step_ends: list[float] = dataclasses.field(default_factory=list, init=False)
    """The time spent on steps, at the end of each."""
    _validation_times: list[float] = dataclasses.field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        length = self.seconds if self.steps is None else self.steps
        if length is None or length <= 0:
            raise UserError("a budget needs a number of steps or seconds above 0")

    def note_validation(self, seconds: float) -> None:
        self._validation_times.append(seconds)

    def note_step(self, seconds: float) -> None:
        if self.seconds is not None:
            self._step_ends.append(seconds + sum(self._step_ends[-1:]))

    def affordable(self, done: int, validation_cost: float) -> int | None:
        """The number of steps that the run should have, or None if it is too early to tell.

        It is first set during the warm-up, and then follows the machine's speed up or down, so
        that the learning rate reaches 0 as the time runs out.
        """
        if self.seconds is None:
            return self.steps
        if self.steps is None:
            late = self.clock.elapsed > self.seconds / 2
            if len(self._step_ends) < (3 if late else WARMUP_STEPS - 2):
                return None
        elif done % REVIEW_EVERY or done == self.steps or len(self._step_ends) < 3:
            return self.steps
        left = max(1, self._steps_left(done, validation_cost))
        # A change is written to the run folder, so small ones are passed over.
        return (
            self.steps if self.steps and abs(self.steps - done - left) < left / 20 else done + left
        )

    def settle(self, steps: int | None) -> None:
        if steps and steps != self.steps:
            self.steps = steps
            self.on_change(steps)

    def _pace(self) -> float:
        """Seconds a step: over the later half of those so far, or at first their median."""
        ends = self._step_ends
        if len(ends) <= WARMUP_STEPS:
            return statistics.median(end - start for start, end in itertools.pairwise(ends))
        count = len(ends) // 2
        return (ends[-1] - ends[-1 - count]) / count

    def _steps_left(self, done: int, validation_cost: float) -> int:
        assert self.seconds is not None
        compiling, pace = self._step_ends[0], self._pace()
        seconds = self.seconds - self.clock.elapsed - _CLOSING_SECONDS
        total = self.steps or done + int(seconds / pace)
        validations = count_validations(total, validation_cost)
        validations -= done * validations // max(total, 1)
        if not self._validation_times:
            seconds -= compiling / 2  # The first validation compiles too, without a backward pass.
        each = min(self._validation_times, default=validation_cost * pace)
        return int((seconds - max(validations, 1) * each) / pace)
