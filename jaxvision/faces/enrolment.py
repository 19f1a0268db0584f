"""What may be enrolled: one clear face in each photograph, and one person under each name."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxvision.data.io.folders import is_image, list_folder
from jaxvision.errors import UserError
from jaxvision.faces.calibration import Calibration
from jaxvision.faces.embedder import Face
from jaxvision.faces.gallery import Enrolled

SAME_PHOTOGRAPH = 1e-4
"""A squared distance that only rounding explains."""
_CLASH_RARITY = 100
"""A new person is taken for an enrolled one this many times as rarely as a stranger is let in."""
_ODDS = 10
"""How much likelier several people must be than one, before photographs are refused."""


def photographs_by_person(folder: str | os.PathLike) -> dict[str, list[Path]]:
    """Lists a folder that has a sub-folder, or a single image, under each person's name."""
    if not (root := Path(folder)).is_dir():
        raise UserError(f"{folder}: no such folder")
    people: dict[str, list[Path]] = {}
    for path in map(Path, filter(is_image, list_folder(root)[0])):
        first, *below = path.relative_to(root).parts
        people.setdefault(first if below else path.stem, []).append(path)
    if not people:
        raise UserError(f"{folder}: there are no images in this folder")
    return people


def _unclear_face(faces: Sequence[Face], sources: Sequence[str]) -> str | None:
    for face, source in zip(faces, sources, strict=True):
        if not face.dominant:
            return f"{source}: it shows several faces, and none clearly dominates; crop it to one"
        if face.doubt:
            return (
                f"{source}: {face.doubt}; crop it as those of training were, run "
                "`jaxvision faces calibrate` on such images, or use the model sface"
            )
    return None


def _another_name(
    others: Enrolled, faces: Sequence[Face], sources: Sequence[str], calibration: Calibration | None
) -> str | None:
    if not others.names:
        return None
    chances = _CLASH_RARITY * len(others.names) * len(faces)
    limit = max(calibration.threshold_for(chances) if calibration else 0, SAME_PHOTOGRAPH)
    for face, source in zip(faces, sources, strict=True):
        name, distance = others.nearest(face.embedding)
        if distance <= limit:
            return f"{source}: it looks like {name!r}, who is enrolled (distance {distance:.3f})"
    return None


def _several_people(
    name: str, embeddings: np.ndarray, sources: Sequence[str], calibration: Calibration | None
) -> str | None:
    """Tests each new photograph, which come first, against the others, and then all together."""
    if not calibration or (count := len(embeddings)) < 2:
        return None
    means = (2 * count - 2 * embeddings @ embeddings.sum(axis=0)) / (count - 1)
    odd, pairs = int(means[: len(sources)].argmax()), count * (count - 1) / 2
    # Distances that share a photograph share about half of their variance.
    shared = count / (count - 1) / 2
    if calibration.odds_of_strangers(means[odd], shared, shared) > math.log(_ODDS * count):
        cause = f"it does not look like the other photographs of {name!r}"
        return f"{sources[odd]}: {cause} (distance {means[odd]:.3f})"
    # Five photographs say enough that the likelier of the two may decide.
    needed = np.interp(count, (3, 5), (math.log(_ODDS), 0))
    if calibration.odds_of_strangers(means.mean(), 2 / count, 1 / pairs) > needed:
        cause = f"the {count} photographs of {name!r} look like several people"
        return f"{sources[odd]}: {cause} (mean distance {means.mean():.3f}), this one the most"
    return None


def objection(
    name: str,
    faces: Sequence[Face],
    sources: Sequence[str],
    enrolled: Enrolled,
    calibration: Calibration | None,
) -> str | None:
    """Says why these faces should not be enrolled under a name, or gives None."""
    is_own = np.array([other == name for other in enrolled.names], bool)
    others = Enrolled([x for x in enrolled.names if x != name], enrolled.embeddings[~is_own])
    own = np.stack([*(face.embedding for face in faces), *enrolled.embeddings[is_own]])
    return (
        _unclear_face(faces, sources)
        or _another_name(others, faces, sources, calibration)
        or _several_people(name, own, sources, calibration)
    )
