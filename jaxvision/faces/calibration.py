"""From a false-accept rate to a threshold, for a gallery of any size."""

import math
from collections.abc import Callable
from pathlib import Path
from statistics import NormalDist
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
_STRANGERS = 2.0
"""The mean squared distance of unit vectors that have nothing in common."""
_BEYOND_CHANCE = 3.5
"""In standard deviations."""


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
    positive_distance: float | None = None
    """The mean distance of two photographs of one person."""
    positive_deviation: float | None = None
    stillness_limit: float | None = None
    """The highest value of each sign of `strangeness` at which an image is trusted."""
    pattern_limit: float | None = None
    strangeness_limit: float | None = None

    @classmethod
    def among(cls, values: dict[str, Any]) -> "Calibration":
        return cls(**{name: values[name] for name in cls._fields if name in values})

    def threshold_for(self, photographs: int) -> float:
        """Keeps the rate per query, though each photograph gives a stranger another chance."""
        return self.threshold * photographs**-self.threshold_decay

    @property
    def negative_deviation(self) -> float:
        """The standard deviation of strangers' distances, if they were normal about 2."""
        rate = min(self.false_accept_rate, 0.25)
        return max((_STRANGERS - self.threshold) / -NormalDist().inv_cdf(rate), 0.05)

    def with_positives_from(self, auc: float) -> "Calibration":
        """Estimates one person's distances by the binormal model, for a run that stored none."""
        deviation, z = self.negative_deviation, NormalDist().inv_cdf(min(max(auc, 0.5), 0.9999))
        distance = max(_STRANGERS - math.sqrt(2) * z * deviation, 0)
        return self._replace(positive_distance=distance, positive_deviation=deviation)

    def odds_of_strangers(self, distance: float, own: float, strangers: float) -> float:
        """Gives the log odds that a mean of distances is strangers' and not one person's.

        The last two are the mean's variance under each, as a share of a single distance's.
        """
        if self.positive_distance is None or not self.positive_deviation:
            return -math.inf
        distance = min(max(distance, self.positive_distance), _STRANGERS)
        as_own = _log_normal(distance - self.positive_distance, self.positive_deviation**2 * own)
        return _log_normal(distance - _STRANGERS, self.negative_deviation**2 * strangers) - as_own


def _log_normal(offset: float, variance: float) -> float:
    return -(offset**2 / variance + math.log(variance)) / 2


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
    positives = (float(f(distances[same])) for f in (np.mean, np.std) if same.sum() > 1)
    return Calibration(false_accept_rate, threshold, decay, *positives)


def _excess(count: int, expected: float) -> float:
    """Gives by how many deviations a count is too high: the root of its Poisson deviance."""
    if count <= expected:
        return 0
    return math.sqrt(2 * (count * math.log(count / expected) - count + expected))


def for_gallery(calibration: Calibration, distances: np.ndarray) -> Calibration | None:
    """Checks a calibration against the distances of different enrolled people.

    If far more of them pass than the rate allows, this camera needs a stricter threshold, which
    they then give. None means that they are too few for that.
    """
    rate, passing = calibration.false_accept_rate, int((distances <= calibration.threshold).sum())
    expected = rate * len(distances)
    # One pair may be twins, or forced in.
    if passing < 2 or _excess(passing, expected) < _BEYOND_CHANCE:
        return calibration
    if len(distances) < _SHORTEST_TAIL:
        return None
    own = calibrate(distances, np.zeros(len(distances), bool), rate)
    return calibration._replace(
        threshold=min(own.threshold, calibration.threshold),
        threshold_decay=max(own.threshold_decay, calibration.threshold_decay),
    )


def _people_for(pairs: float) -> int:
    return math.ceil(math.sqrt(2 * pairs)) + 1


def require_enough(people: int, false_accept_rate: float) -> None:
    """Refuses so few people that not even one pair of them may be accepted."""
    if people < (needed := _people_for(1 / false_accept_rate)):
        raise UserError(
            f"a false-accept rate of {false_accept_rate:g} takes {needed} people or more, and "
            f"{_people_for(10 / false_accept_rate)} to measure well, not {people}; "
            "the threshold stays as it was"
        )


def warn_if_few(people: int, false_accept_rate: float) -> None:
    """Pairs of the same two people are alike, so it takes ten accepted pairs of people."""
    if people < (needed := _people_for(10 / false_accept_rate)):
        say(
            f"The threshold is rough: a false-accept rate of {false_accept_rate:g} takes {needed} "
            f"people or more to measure, not {people}. `jaxvision faces calibrate` takes more."
        )


def is_recalibrated(run: Path) -> bool:
    return (run / _FILE).exists()


def save_calibration(run: Path, fingerprint: str, calibration: Calibration) -> None:
    write_json(run / _FILE, {"fingerprint": fingerprint, **calibration._asdict()})


def _read_own(path: Path, fingerprint: Callable[[], str]) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=dict)
        calibration = msgspec.convert(tuple(Calibration.among(stored)), Calibration)
        measured_for = stored["fingerprint"]
    except (msgspec.DecodeError, KeyError, TypeError):
        raise UserError(f"{path}: damaged; delete it and calibrate") from None
    if measured_for == fingerprint():
        return calibration._asdict()
    say(f"{path} is for earlier weights, so the threshold from validation applies.")
    return None


def read_calibration(
    run: Path, fingerprint: Callable[[], str], validated: dict[str, Any]
) -> Calibration | None:
    """Gives the user's own calibration of these weights, or else that from validation, if any."""
    if "threshold" not in (values := _read_own(run / _FILE, fingerprint) or validated):
        return None
    calibration = Calibration.among(values)
    if calibration.positive_distance is None and "auc" in validated:
        return calibration.with_positives_from(validated["auc"])
    return calibration
