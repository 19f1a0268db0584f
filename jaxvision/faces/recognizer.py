"""Comparing, enrolling, verifying and identifying, with a gallery and the model that fills it."""

import itertools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from jaxvision.config.faces import require_threshold
from jaxvision.console import track
from jaxvision.data.io.images import ImageSource
from jaxvision.errors import UserError
from jaxvision.faces.calibration import Calibration, for_gallery
from jaxvision.faces.embedder import Embedder, Face, name_of
from jaxvision.faces.enrolment import SAME_PHOTOGRAPH, objection, photographs_by_person
from jaxvision.faces.gallery import Enrolled, Gallery, NobodyEnrolledError, checked_name
from jaxvision.inference import is_several

type Box = tuple[float, ...]
_PEOPLE_MEASURED = 500


def box_of(face: Face) -> Box:
    return tuple(round(x, 2) for x in face.box.tolist())


class Comparison(NamedTuple):
    match: bool
    distance: float
    threshold: float
    boxes: tuple[Box, Box]
    """Of the face that was taken from each image."""
    refusal: str | None
    """Why it is no match whatever the distance, if the model cannot judge one of the images."""

    def __bool__(self) -> bool:
        # A tuple is true whatever it holds, so `if compare(...)` would let everyone in.
        return self.match


class Verification(NamedTuple):
    match: bool
    distance: float
    """The squared distance to the person's nearest photograph."""
    threshold: float
    box: Box | None = None
    refusal: str | None = None

    def __bool__(self) -> bool:
        return self.match


class Identification(NamedTuple):
    name: str | None
    """The nearest person, or None if not recognised."""
    distance: float
    threshold: float
    box: Box | None = None
    refusal: str | None = None

    def __bool__(self) -> bool:
        return self.name is not None


def _refusal(face: Face, distance: float, calibrated: float | None) -> str | None:
    """Says why a face cannot match at this distance. `calibrated` is a threshold not the user's."""
    trust, cause = face.judgement
    if trust and calibrated and trust * calibrated < distance <= calibrated:
        return f"{cause}, so it must be within {trust * calibrated:.3f}"
    return face.doubt


def compare(
    embedder: Embedder, first: ImageSource, second: ImageSource, *, threshold: float | None = None
) -> Comparison:
    """Tells whether the most prominent faces of two images show the same person."""
    require_threshold(threshold)
    calibrated = None
    if threshold is None:
        threshold = calibrated = embedder.require_calibration().threshold
    (a,), (b,) = embedder.face([first]), embedder.face([second])
    distance = float(np.square(a.embedding - b.embedding).sum())
    causes = ((x, _refusal(face, distance, calibrated)) for x, face in ((first, a), (second, b)))
    refusal = next((f"{name_of(image)}: {cause}" for image, cause in causes if cause), None)
    match = distance <= threshold and not refusal
    return Comparison(match, distance, threshold, (box_of(a), box_of(b)), refusal)


def _distances_between_people(enrolled: Enrolled) -> np.ndarray:
    """Gives the distances between the latest people, who count with one photograph each."""
    rows = list({name: row for row, name in enumerate(enrolled.names)}.values())
    embeddings = enrolled.embeddings[rows[-_PEOPLE_MEASURED:]]
    return (2 - 2 * embeddings @ embeddings.T)[np.triu_indices(len(embeddings), 1)]


class Recognizer(Gallery):
    """`Recognizer(jaxvision.load(RUN), "people.db")` answers who is in an image.

    Without a `threshold`, a stranger gets in at the calibrated false-accept rate per query,
    however many photographs the query is compared with.
    """

    def __init__(self, embedder: Embedder, path: str | os.PathLike) -> None:
        super().__init__(path, embedder.fingerprint)
        self.embedder = embedder
        self._measured: tuple[Any, Any, Calibration | None] = None, None, None

    def enroll(
        self, name: str, images: ImageSource | Sequence[ImageSource], *, force: bool = False
    ) -> list[Face]:
        """Adds photographs of a person and gives their faces. If any is refused, nothing changes.

        `force` enrols a face that is in doubt, does not dominate, or clashes with the gallery.
        """
        given: Any = images if is_several(images) else [images]
        if not len(given):
            raise UserError(f"{self.path}: enrolling {name!r} takes at least one image")
        faces = self.embedder.face(given)
        self._admit(name, faces, list(map(name_of, given)), force)
        return faces

    def enroll_people(
        self, folder: str | os.PathLike, *, force: bool = False
    ) -> dict[str, int | UserError]:
        """Enrols a folder that has a sub-folder, or a single image, under each person's name.

        It gives how many photographs of each were new, or else why that person was refused.
        """
        self._so_far()  # Another model's gallery is refused once, and before the work.
        people, outcomes = photographs_by_person(folder), dict[str, int | UserError]()
        faces = self.embedder.face.stream([path for paths in people.values() for path in paths])
        for name, paths in track(people.items(), "Enrolling", len(people)):
            found = dict(zip(map(str, paths), itertools.islice(faces, len(paths)), strict=True))
            try:
                outcomes[name] = self._admit_new(name, found, force)
            except UserError as error:
                outcomes[name] = UserError(f"{name} is not enrolled: {error}")
        return outcomes

    def _so_far(self) -> Enrolled:
        try:
            return self.everyone()
        except NobodyEnrolledError:
            return Enrolled([], np.zeros((0, self.embedder.spec.output_size), np.float32))

    def _admit(self, name: str, faces: list[Face], sources: list[str], force: bool) -> None:
        name, calibration = checked_name(name), self.embedder.calibration
        with self._lock:
            if not force and (
                cause := objection(name, faces, sources, self._so_far(), calibration)
            ):
                raise UserError(f"{cause}; --force enrols it anyway")
            self.add(name, np.stack([face.embedding for face in faces]))

    def _admit_new(self, name: str, found: dict[str, Any], force: bool) -> int:
        """Enrols those of a person's photographs that are not enrolled yet, and counts them."""
        if errors := [str(x) for x in found.values() if isinstance(x, UserError)]:
            raise UserError("; ".join(errors))
        enrolled = self._so_far()
        own = enrolled.embeddings[np.isin(enrolled.names, checked_name(name))]
        new = {
            source: face
            for source, face in found.items()
            if np.square(own - face.embedding).sum(axis=1).min(initial=4) > SAME_PHOTOGRAPH
        }
        if new:
            self._admit(name, list(new.values()), list(new), force)
        return len(new)

    def verify(
        self, name: str, image: ImageSource, *, threshold: float | None = None
    ) -> Verification:
        """Tells whether the image's most prominent face is that of the person named."""
        found = self._search(self.person(name), self.embedder.face([image])[0], threshold)
        return Verification(bool(found), *found[1:])

    @overload
    def identify(self, images: list | tuple, **options: Any) -> list[Identification]: ...
    @overload
    def identify(self, images: ImageSource, **options: Any) -> Identification: ...
    def identify(self, images: Any, **options: Any) -> Any:
        """Names an image's most prominent face. A list gives a list. It takes `threshold`."""
        found = self.embedder.face(images)
        if isinstance(found, Face):
            return self.search(found, **options)
        return [self.search(face, **options) for face in found]

    def identify_all(self, image: ImageSource, **options: Any) -> list[Identification]:
        """Names every face in an image, the most prominent first. It takes `threshold`."""
        return [self.search(face, **options) for face in self.embedder.faces([image])[0]]

    def search(self, face: Face | np.ndarray, *, threshold: float | None = None) -> Identification:
        """Works as `identify`, for a face that is already found or for its embedding."""
        return self._search(self.everyone(), face, threshold)

    def _calibration(self) -> Calibration:
        """Gives the model's calibration, made stricter if the enrolled people show the need."""
        enrolled, given = self.everyone(), self.embedder.require_calibration()
        measured_on, measured_for, own = self._measured
        if measured_on is not enrolled or measured_for != given:
            own = for_gallery(given, _distances_between_people(enrolled))
            self._measured = enrolled, given, own
        if own is None:
            raise UserError(
                f"{self.path}: the enrolled people match each other, so strangers would too; their "
                "images are unlike those that the model was calibrated on; run `jaxvision faces "
                "calibrate` on such images, or use the model sface"
            )
        return own

    def _search(self, enrolled: Enrolled, face: Any, threshold: float | None) -> Identification:
        require_threshold(threshold)
        calibrated, box, refusal = None, None, None
        if threshold is None:
            threshold = calibrated = self._calibration().threshold_for(len(enrolled.names))
        embedding = face.embedding if isinstance(face, Face) else np.asarray(face, np.float32)
        name, distance = enrolled.nearest(embedding)
        if isinstance(face, Face):
            box, refusal = box_of(face), _refusal(face, distance, calibrated)
        is_match = distance <= threshold and not refusal
        return Identification(name if is_match else None, distance, threshold, box, refusal)
