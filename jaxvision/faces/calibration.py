"""From a false-accept rate to a threshold, for a gallery of any size."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from jaxvision import metrics
from jaxvision.console import say
from jaxvision.errors import UserError
from jaxvision.run import write_json

_FILE = "calibration.json"
_TRUSTED_RANK, _SHORTEST_TAIL = 5, 30
_SAME_IMAGE = 0.02
"""Of the typical distance between strangers."""


class Calibration(NamedTuple):
    """The chance that a stranger comes within d of a photograph falls as a power of d.

    That is the form which extreme-value theory gives a tail that ends at 0. It lets a thousand
    validation images speak for rates far below one in their number of pairs.
    """

    false_accept_rate: float
    threshold: float
    """Lets in that share of strangers who are compared with one photograph."""
    threshold_decay: float
    """A rate r times as high needs a threshold r ** threshold_decay times as high."""

    @classmethod
    def among(cls, values: dict[str, Any]) -> "Calibration":
        return cls(*(values[name] for name in cls._fields))

    def threshold_for(self, photographs: int) -> float:
        """Keeps the rate per query, though each photograph gives a stranger another chance."""
        return self.threshold * photographs**-self.threshold_decay


def _tail_decay(strangers: np.ndarray, rate: float) -> float:
    """The gentlest power law that stays below the measured distances all the way down."""
    ranked = np.maximum(np.sort(strangers), 1e-6)
    start = min(max(math.ceil(rate * len(ranked)), _SHORTEST_TAIL), len(ranked))
    # The nearest few pairs are luck, or one person under two names.
    ranks = np.arange(_TRUSTED_RANK, start // 2 + 1)
    slopes = np.log(ranked[start - 1] / ranked[ranks - 1]) / np.log(start / ranks)
    return float(slopes.max()) if len(ranks) else 1.0


def calibrate(distances: np.ndarray, same: np.ndarray, false_accept_rate: float) -> Calibration:
    misfiled = ~same & (distances < _SAME_IMAGE * np.median(distances[~same]))
    # A model so poor that it lets in this many must not have them excused.
    if 0 < misfiled.sum() < false_accept_rate * (~same).sum() / 2:
        say(f"{misfiled.sum()} pair(s) look like one image under two names, and are left out")
        distances, same = distances[~misfiled], same[~misfiled]
    threshold = metrics.threshold_at(distances, same, false_accept_rate)
    decay, pairs = _tail_decay(distances[~same], false_accept_rate), (~same).sum()
    if pairs >= _SHORTEST_TAIL:
        # Where not even one pair may be accepted, the pairs cannot show the rate; the law can.
        threshold *= float(min(false_accept_rate * pairs, 1) ** decay)
    return Calibration(false_accept_rate, threshold, decay)


def warn_if_few(people: int, false_accept_rate: float) -> None:
    """Pairs of the same two people are alike, so it takes ten accepted pairs of people."""
    needed = math.ceil(math.sqrt(2 * 10 / false_accept_rate)) + 1
    if people < needed:
        say(
            f"The threshold is rough: a false-accept rate of {false_accept_rate:g} takes {needed} "
            f"people or more to measure, not {people}. `jaxvision faces calibrate` takes more."
        )


class _Stored(msgspec.Struct):
    fingerprint: str
    false_accept_rate: float
    threshold: float
    threshold_decay: float


def save_calibration(run: Path, fingerprint: str, calibration: Calibration) -> None:
    write_json(run / _FILE, _Stored(fingerprint, *calibration))


def read_calibration(run: Path, fingerprint: str, validated: dict[str, Any]) -> Calibration | None:
    """The user's own calibration of these weights, or else the one from validation, if any."""
    if (run / _FILE).exists():
        try:
            stored = msgspec.json.decode((run / _FILE).read_bytes(), type=_Stored)
        except msgspec.DecodeError as error:
            raise UserError(f"{run / _FILE}: damaged: {error}; delete it and calibrate") from None
        if stored.fingerprint == fingerprint:
            return Calibration.among(msgspec.structs.asdict(stored))
        say(f"{run / _FILE} is for earlier weights, so the threshold from validation applies.")
    return Calibration.among(validated) if "threshold" in validated else None
