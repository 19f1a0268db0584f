"""Sorting the faces in a collection of photographs by person."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxvision.config.faces import require_threshold
from jaxvision.console import track
from jaxvision.data.io.images import ImageSource
from jaxvision.data.io.outputs import list_images
from jaxvision.errors import UserError
from jaxvision.faces.embedder import Embedder, Face

MAX_FACES = 20_000
"""The distances of this many take 1.6 GB, and clustering copies them."""


class Member(NamedTuple):
    image: ImageSource
    """As it was given."""
    face: Face


def _clusters(embeddings: list[np.ndarray], threshold: float) -> list[int]:
    """Labels the embeddings by average linkage, which one chance likeness cannot chain together."""
    from scipy.cluster import hierarchy  # Slow to import.

    if len(embeddings) < 2:
        return [1] * len(embeddings)
    tree = hierarchy.linkage(np.stack(embeddings), "average", "sqeuclidean")
    return hierarchy.fcluster(tree, threshold, "distance").tolist()


def _require_few(count: int, what: str) -> None:
    if count > MAX_FACES:
        raise UserError(f"grouping takes up to {MAX_FACES:,} {what}; group them in parts")


def _members(
    embedder: Embedder, images: Sequence[ImageSource], failures: list[UserError] | None
) -> list[Member]:
    _require_few(len(images), "images")
    members: list[Member] = []
    found = track(embedder.faces.stream(images), "Finding faces", len(images))
    for faces, image in zip(found, images, strict=True):
        if not isinstance(faces, UserError):
            members += [Member(image, face) for face in faces]
        elif failures is None:
            raise faces
        else:
            failures.append(faces)
        _require_few(len(members), "faces")
    return members


def group(
    embedder: Embedder,
    images: Sequence[ImageSource] | str | os.PathLike,
    *,
    threshold: float | None = None,
    failures: list[UserError] | None = None,
) -> list[list[Member]]:
    """Sorts every face in a list or folder of images by person, the largest group first.

    Two groups join while their faces' mean distance is within `threshold`. A face that the model
    doubts stays alone. An unreadable image raises, or is noted in `failures` if that is given.
    """
    require_threshold(threshold)
    if isinstance(images, str | os.PathLike):
        images = list_images([os.fspath(images)])
    members = _members(embedder, images, failures)
    trusted = [member for member in members if not member.face.doubt]
    if threshold is None:
        # Means of several distances come near by chance less often than single ones do.
        threshold = embedder.require_calibration().threshold_for(math.isqrt(len(trusted)) or 1)
    groups: dict[int, list[Member]] = {}
    labels = _clusters([member.face.embedding for member in trusted], threshold)
    for label, member in zip(labels, trusted, strict=True):
        groups.setdefault(label, []).append(member)
    alone = [[member] for member in members if member.face.doubt]
    return sorted(groups.values(), key=len, reverse=True) + alone
