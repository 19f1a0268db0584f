"""Which point each point becomes in a mirror image."""

import re
from collections.abc import Sequence

import numpy as np

_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_SIDE_WORD = re.compile(r"(?<![a-z])(left|right|l|r)(?![a-z])")
_STEADY, _SYMMETRIC = 0.7, 0.15
"""In radii of a subject: the mean shape's least radius, and how far from symmetric it is."""


def plain_names(names: Sequence[str]) -> list[str]:
    """In lower case, with the words of `LShoulder` and `eyeL` set apart."""
    return [re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", n).lower() for n in names]


def _opposites(name: str) -> list[str]:
    """The name with all its side words swapped, then with each left, right, l or r alone."""
    swapped = [_SIDE_WORD.sub(lambda side: _OTHER_SIDE[side[0]], name)]
    for side in re.finditer("left|right|l|r", name):
        swapped.append(name[: side.start()] + _OTHER_SIDE[side[0]] + name[side.end() :])
    return [other for other in swapped if other != name]


def partners_by_name(plain: list[str]) -> np.ndarray:
    """Each name's counterpart on the other side, or else itself."""
    found = [next(filter(plain.__contains__, _opposites(name)), name) for name in plain]
    return np.array([plain.index(name) for name in found])


def _partners_by_place(points: np.ndarray) -> np.ndarray | None:
    """Pairs the points by where they usually lie, if that is steady and symmetric."""
    whole = points[np.isfinite(points).all(axis=(1, 2))]
    if not len(whole):
        return None
    centred = whole - whole.mean(axis=1, keepdims=True)
    radii = np.sqrt((centred**2).sum(axis=-1).mean(axis=-1))[:, None, None]
    shape = (centred / np.maximum(radii, 1e-9)).mean(axis=0)
    misses = np.linalg.norm(shape[:, None] * [-1, 1] - shape, axis=-1)
    steady = np.sqrt((shape**2).sum(axis=-1).mean()) > _STEADY
    return misses.argmin(axis=1) if steady and misses.min(axis=1).max() < _SYMMETRIC else None


def mirror_order(names: Sequence[str], points: np.ndarray) -> tuple[int, ...] | None:
    """Pairs left with right by name, and the rest by their places. None if in doubt."""
    plain, own = plain_names(names), np.arange(len(names))
    order, by_place = partners_by_name(plain), _partners_by_place(points)
    single = [name for name, alone in zip(plain, order == own, strict=True) if alone]
    if any(map(_SIDE_WORD.search, single)):
        return None
    # Without places to go by, `paw1` and `paw2` may be a pair, and so may any that lack sides.
    numbered = len({re.sub(r"\d", "", name) for name in single}) < len(single)
    if len(single) > 1 and by_place is not None:
        order = np.where(order == own, by_place, order)
    elif numbered or len(single) == len(names) > 1:
        return None
    return tuple(order.tolist()) if (order[order] == own).all() else None
