"""Tells from a network's own response whether it knows what it is shown.

A small network gives similar embeddings to all images that are strange to it in one way, so its
threshold does not hold for them. Three signs show that, and each grows with the strangeness. They
take only the weights, where `typicality` takes the data.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from jaxvision.data.io.images import read_image
from jaxvision.faces.calibration import Calibration

_LIMITS = ("stillness_limit", "pattern_limit", "strangeness_limit")
"""The fields of a `Calibration` that hold each sign's limit."""
_CAUSES = (
    "the model sees too little of a face in it, as moving its features changes too little",
    "the model takes it for a random pattern, as it does images in unfamiliar colours",
    "the model finds it unlike the faces it knows, in framing or in content",
)
_DEVIATIONS = np.array([0.25, 0.1, 0.19])
"""About the standard deviation of each sign among held-out faces."""
_REACH, _LEAST_ACCEPTED = 2.7, 0.98
"""A limit lies this many deviations above the median, and accepts at least this share."""
_BORDER, _TRUST_AT_LIMIT = 1.3, 0.5
"""Over this many deviations below a limit, the threshold falls to this share of itself."""
_STRETCH, _WAVES = 0.06, 1.5
"""How far features move, as a share of the side, and how often that changes across the image."""


def stretched(images: Array) -> list[Array]:
    """Gives two copies with the features moved apart and together, which makes other faces."""
    side = images.shape[1]

    def moved(phase: float) -> np.ndarray:
        places = np.arange(side)
        shifts = _STRETCH * side * np.sin(2 * np.pi * _WAVES * places / side + phase)
        return np.rint(places + shifts).clip(0, side - 1).astype(int)

    return [images[:, moved(phase)][:, :, moved(phase + np.pi / 2)] for phase in (0, np.pi)]


def random_patterns(side: int, count: int = 32) -> list[np.ndarray]:
    """Makes fixed images of nothing, with detail at every scale. Every second one is grey."""
    rng, patterns = np.random.RandomState(0), []  # Its stream is the same in every NumPy.
    for index in range(count):
        octaves = (rng.randint(256, size=(n, n, 3), dtype=np.uint8) for n in (2, 4, 8, 16, 32))
        noise = np.sum([read_image(x, size=(side, side)) - 127.5 for x in octaves], axis=0)
        grey = noise.mean(axis=-1, keepdims=True)
        pattern = 120 + 0.65 * grey + 0.2 * (index % 2) * (noise - grey)
        patterns.append(pattern.clip(0, 255).astype(np.uint8))
    return patterns


def signs_of(to_stretched: np.ndarray, to_patterns: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Gives `[..., 3]` from an embedding's cosines to its stretched copies and to random patterns.

    `power` is its mean square before it is normalised, which BatchNorm made 1 in training.
    """
    log_change, log_power = np.log(np.maximum([1 - to_stretched, power], 1e-6))
    stillness = -log_change - np.minimum(log_power, 0)  # A faint response changes little too.
    together = to_stretched + to_patterns + log_power / 3
    return np.stack([stillness, to_patterns, together], axis=-1)


def measure_limits(signs: np.ndarray) -> dict[str, float]:
    """Sets the limits by the bulk of held-out images, so that a few odd ones do not widen them."""
    if not signs.size:
        return {}
    median, high, highest = np.quantile(signs, (0.5, 0.9, _LEAST_ACCEPTED), axis=0)
    deviations = np.maximum((high - median) / 1.28, _DEVIATIONS)
    limits = np.maximum(median + _REACH * deviations, highest)
    return dict(zip(_LIMITS, limits.tolist(), strict=True))


def _limits(calibration: Calibration) -> np.ndarray:
    """Gives the measured limits, or estimates them from how widely strangers' cosines spread.

    The estimate's constants fit the validation images of small networks on LFWcrop and cartoons.
    """
    if calibration.strangeness_limit is not None:
        return np.array([getattr(calibration, name) for name in _LIMITS])
    spread = calibration.negative_deviation / 2
    median = signs_of(*np.array([min(0.36 + 1.5 * spread, 0.95), 0, 0.92]))
    return median + _REACH * np.maximum([2 * spread, 0.7 * spread, 0], _DEVIATIONS)


class Judgement(NamedTuple):
    trust: float = 1.0
    """The share of the calibrated threshold that holds for the image, or 0 if none does."""
    cause: str | None = None
    """Why that is below 1."""


def judge(signs: np.ndarray, calibration: Calibration) -> Judgement:
    """Trusts an image less as it nears a limit, where a strange camera's mildest images lie."""
    room = (_limits(calibration) - signs) / _DEVIATIONS
    if room.min() >= _BORDER:
        return Judgement()
    trust = np.interp(room.min(), (0, _BORDER), (_TRUST_AT_LIMIT, 1), left=0)
    return Judgement(float(trust), _CAUSES[room.argmin()])
