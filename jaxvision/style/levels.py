"""Coarse to fine: the sizes that an image goes through, and the steps at each."""

import math
from typing import NamedTuple

import numpy as np

from jaxvision.backend import on_cpu
from jaxvision.config.style import STANDARD_SIDE, StylizeConfig
from jaxvision.style.images import Shape, shape_at
from jaxvision.style.optimizers import OPTIMIZERS

_COARSEST_SIDE = STANDARD_SIDE
_STEPS, _REFINING_STEPS = 110, 60
"""On a CPU. In the first of these, L-BFGS does as well as 300 steps of a plain L-BFGS."""
_AMPLE_STEPS = 150
"""On an accelerator, and at the first size for the slower optimisers."""
_STEPS_IN_A_CALL = 5
_SLOW_PIXELS = 300_000
"""From here on a CPU's step takes so long that Ctrl-C should not have to wait for several."""


class Level(NamedTuple):
    shape: Shape
    rates: np.ndarray
    """The learning rate of each step."""
    earlier_steps: int

    @property
    def last_step(self) -> int:
        return self.earlier_steps + len(self.rates)

    def pauses(self, every: int) -> list[int]:
        """The level's steps to report after, among them all that make a multiple of `every`."""
        slow = on_cpu() and math.prod(self.shape) > _SLOW_PIXELS
        gap, steps = 1 if slow else math.gcd(every, _STEPS_IN_A_CALL), len(self.rates)
        return [*range(gap - self.earlier_steps % gap, steps, gap), steps]


def _rates(config: StylizeConfig, steps: int, from_afar: bool = False) -> np.ndarray:
    optimizer = OPTIMIZERS[config.optimizer]
    peak = config.learning_rate or (
        optimizer.rate_from_afar if from_afar else optimizer.learning_rate
    )
    return np.linspace(peak, 0 if optimizer.decays else peak, steps, False, dtype=np.float32)


def _shapes(shape: Shape, coarsest: int) -> list[Shape]:
    """From a long side of `coarsest` up to `shape`, each about twice as large as the last."""
    doublings = max(0, round(math.log2(max(shape) / coarsest)))
    sides = np.geomspace(coarsest, max(shape), doublings, endpoint=False)
    return [*(shape_at(shape, side) for side in sides.tolist()), shape]


def plan_levels(
    config: StylizeConfig, shape: Shape, start_side: int = 0, *, from_afar: bool = False
) -> list[Level]:
    """`start_side` is that of a given start, which is not shrunk for the sake of coarser levels."""
    first, *finer = (
        _shapes(shape, max(_COARSEST_SIDE, start_side)) if config.coarse_to_fine else [shape]
    )
    steps = _STEPS if on_cpu() and config.optimizer == "lbfgs" else _AMPLE_STEPS
    levels = [Level(first, _rates(config, config.steps or steps, from_afar), earlier_steps=0)]
    refining = _rates(config, config.steps or (_REFINING_STEPS if on_cpu() else _AMPLE_STEPS))
    for size in finer:
        levels.append(Level(size, refining, levels[-1].last_step))
    return levels
