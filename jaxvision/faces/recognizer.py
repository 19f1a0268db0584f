"""Enrolling, verifying and identifying: a gallery together with the model that fills it."""

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from jaxvision.config.training import require
from jaxvision.data.io.images import ImageSource
from jaxvision.errors import UserError
from jaxvision.faces.embedder import Embedder
from jaxvision.faces.gallery import Enrolled, Gallery
from jaxvision.inference import is_several


class Verification(NamedTuple):
    match: bool
    distance: float
    """The squared distance to the person's nearest photograph."""
    threshold: float

    def __bool__(self) -> bool:
        # A tuple is true whatever it holds, so `if verify(...)` would let everyone in.
        return self.match


class Identification(NamedTuple):
    name: str | None
    """The nearest person, or None if not recognised."""
    distance: float
    threshold: float

    def __bool__(self) -> bool:
        return self.name is not None


class Recognizer(Gallery):
    """`Recognizer(jaxvision.load(RUN), "people.db")` answers who is in an image of one face.

    Without a `threshold`, a stranger gets in at the calibrated false-accept rate per query,
    however many photographs the query is compared with.
    """

    def __init__(self, embedder: Embedder, path: str | os.PathLike) -> None:
        super().__init__(path, embedder.fingerprint)
        self.embedder = embedder

    def enroll(self, name: str, images: ImageSource | Sequence[ImageSource]) -> None:
        """Adds one or more photographs of a person. If any is unreadable, nothing changes."""
        embeddings = np.atleast_2d(self.embedder(images))
        if not len(embeddings):
            raise UserError(f"{self.path}: enrolling {name!r} takes at least one image")
        self.add(name, embeddings)

    def verify(
        self, name: str, image: ImageSource, *, threshold: float | None = None
    ) -> Verification:
        """Is this the person they claim to be?"""
        found = self._search(self.person(name), self.embedder([image])[0], threshold)
        return Verification(bool(found), found.distance, found.threshold)

    @overload
    def identify(self, images: list | tuple, **options: Any) -> list[Identification]: ...
    @overload
    def identify(self, images: ImageSource, **options: Any) -> Identification: ...
    def identify(self, images: Any, **options: Any) -> Any:
        """Who is this? A list of images gives a list. Takes `threshold`, as `search` does."""
        found = [self.search(row, **options) for row in np.atleast_2d(self.embedder(images))]
        return found if is_several(images) else found[0]

    def search(self, embedding: np.ndarray, *, threshold: float | None = None) -> Identification:
        """`identify` for an image that is already embedded."""
        return self._search(self.everyone(), embedding, threshold)

    def _search(
        self, enrolled: Enrolled, embedding: np.ndarray, threshold: float | None
    ) -> Identification:
        require(threshold is None or 0 <= threshold < math.inf, "threshold", "0 or more", threshold)
        if threshold is None:
            threshold = self.embedder.require_calibration().threshold_for(len(enrolled.names))
        name, distance = enrolled.nearest(np.asarray(embedding, np.float32))
        return Identification(name if distance <= threshold else None, distance, threshold)
