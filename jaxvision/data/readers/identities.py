"""People from where their pictures lie: one folder each, or one folder of `Name_0001.jpg`."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from jaxvision.console import say
from jaxvision.data.archives import Files, Member
from jaxvision.data.files import is_image, split_named_in
from jaxvision.data.people import Face, People


def face_of(person: str, file: Path | Member) -> Face:
    locate = file.read_bytes if isinstance(file, Member) else lambda: file
    return Face(unicodedata.normalize("NFC", person), str(file), locate)


def _split_of(folder: str) -> str | None:
    return "test" if folder == "images_evaluation" else split_named_in(folder)  # Omniglot's name.


def _split_and_person(parts: tuple[str, ...]) -> tuple[str | None, str]:
    """Only folders above a person's name a split, since Val Kilmer is no validation set."""
    for depth in reversed(range(len(parts) - 1)):
        if split := _split_of(parts[depth]):
            return split, "/".join(parts[depth + 1 :])
    return None, "/".join(parts)


def _name_in(place: PurePosixPath) -> str:
    return re.sub(r"[\s_.(-]*\d+\)?$", "", place.stem) or place.parent.name


def _person_folders(pictures: Files) -> dict[PurePosixPath, tuple[str, ...]]:
    """The folder of each picture's person, or in a flat layout the one that it would have."""
    folders = {place.parent for place in pictures}
    if len(folders) == 1 or all(_split_of(folder.name) for folder in folders):
        return {place: (*place.parent.parts, _name_in(place)) for place in pictures}
    above = {parent for folder in folders for parent in folder.parents}
    if strays := [file for place, file in pictures.items() if place.parent in above]:
        say(f"Left out {len(strays)} picture(s) beside the people's folders, first {strays[0]}")
    return {place: place.parent.parts for place in pictures if place.parent not in above}


def _below_shared_folders(faces: list[Face]) -> list[Face]:
    """Drops the folders that hold a whole split, so that `train/faces/Ada` is `test/Ada`."""
    shared = posixpath.commonpath([posixpath.dirname(face.person) for face in faces])
    return [face._replace(person=face.person.removeprefix(f"{shared}/")) for face in faces]


def read_folders(files: Files) -> dict[str, People]:
    """The people by split. Those of no split are for training."""
    pictures = {place: file for place, file in files.items() if is_image(place)}
    faces = defaultdict(list)
    for place, folder in _person_folders(pictures).items():
        split, person = _split_and_person(folder)
        faces[split or "train"].append(face_of(person, pictures[place]))
    return {
        split: People(_below_shared_folders(found) if len(faces) > 1 else found)
        for split, found in faces.items()
    }
