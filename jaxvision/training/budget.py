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
_MOST_IN_DOUBT = 0.06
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
    validation_compiled: bool = dataclasses.field(default=False, init=False)
    """Whether the start was validated, so that no later validation has to compile."""
    _step_ends: list[float] = dataclasses.field(default_factory=list, init=False)
    """The time spent on steps, at the end of each."""
    _startup: float = dataclasses.field(default=0, init=False)
    """The clock at the end of the first step, which an earlier trial may have compiled."""
    _validation_times: list[float] = dataclasses.field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        length = self.seconds if self.steps is None else self.steps
        if length is None or length <= 0:
            raise UserError("a budget needs a number of steps or seconds above 0")

    def note_validation(self, seconds: float) -> None:
        self._validation_times.append(seconds)

    def note_step(self, seconds: float) -> None:
        if self.seconds is not None:
            self._startup = self._startup or self.clock.elapsed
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

    def measured_validation_cost(self) -> int:
        """Gives the steps that a validation takes as long as, or 0 until that is known.

        The first validation does not tell, because it compiles.
        """
        if self.seconds is None or len(self._step_ends) < 3 or len(self._validation_times) < 2:
            return 0
        return min(round(min(self._validation_times) / self._pace()), 2**30)

    def _reserve(self, validations: int, cost: float) -> float:
        """Gives the seconds to keep for the remaining validations and for closing."""
        assert self.seconds is not None
        times, each = self._validation_times, cost * self._pace()
        known = validations * min(times) if len(times) > 1 else 0
        estimated = _CLOSING_SECONDS + (0 if known else validations * min([each, *times]))
        # The first validation compiles too, without a backward pass.
        compiling = 0 if times or self.validation_compiled else self._startup / 2
        # An estimate may be twice too high, and what is kept in vain is lost to training.
        doubtful = min(estimated / 2 + compiling, _MOST_IN_DOUBT * self.seconds)
        return known + estimated / 2 + doubtful

    def _steps_left(self, done: int, validation_cost: float) -> int:
        assert self.seconds is not None
        seconds, pace = self.seconds - self.clock.elapsed, self._pace()
        total = max(self.steps or done + int(seconds / pace), 1)
        count = count_validations(total, validation_cost)
        count -= max(done * count // total, len(self._validation_times))
        return int((seconds - self._reserve(max(count, 1), validation_cost)) / pace)

    def shortfall(self) -> str | None:
        """Says so if the time allowed has left room for hardly more than the warm-up."""
        if self.seconds is None or (self.steps or 0) >= 2 * WARMUP_STEPS:
            return None
        return (
            f"{self.seconds:g} s was too short to train: after starting, compiling and validating "
            f"there was time for only {self.steps} steps. Give more --seconds."
        )
