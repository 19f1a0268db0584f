"""People from where their images lie: one folder each, or one folder of `Name_0001.jpg`."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import partial
from pathlib import Path

from jaxvision.console import say
from jaxvision.data.identities import Face, People
from jaxvision.data.io.archives import Files, Member
from jaxvision.data.io.folders import is_image, split_named_in


def face_of(person: str, file: str | Member) -> Face:
    locate = file.read_bytes if isinstance(file, Member) else partial(Path, file)
    return Face(unicodedata.normalize("NFC", person), str(file), locate)


def _split_of(folder: str) -> str | None:
    return "test" if folder == "images_evaluation" else split_named_in(folder)  # Omniglot's name.


def _split_and_person(parts: tuple[str, ...]) -> tuple[str | None, str]:
    """Only folders above a person's name a split, since Val Kilmer is no validation set."""
    for depth in reversed(range(len(parts) - 1)):
        if split := _split_of(parts[depth]):
            return split, "/".join(parts[depth + 1 :])
    return None, "/".join(parts)


def _name_in(folder: tuple[str, ...], name: str) -> str:
    return re.sub(r"[\s_.(-]*\d+\)?$", "", name.rpartition(".")[0]) or "".join(folder[-1:])


def _by_folder(files: Files) -> dict[tuple[str, ...], dict[str, str | Member]]:
    """The images by their folder's parts and their name."""
    folders: dict[str, dict] = defaultdict(dict)
    for place in filter(is_image, files):
        folder, _, name = place.rpartition("/")
        folders[folder][name] = files[place]
    return {tuple(folder.split("/") if folder else ()): own for folder, own in folders.items()}


def _by_file_name(folders: dict[tuple[str, ...], dict]) -> dict[tuple[str, ...], list]:
    groups = defaultdict(list)
    for folder, pictures in folders.items():
        for name, file in pictures.items():
            groups[(*folder, _name_in(folder, name))].append(file)
    return groups


def _by_person(files: Files) -> dict[tuple[str, ...], list[str | Member]]:
    """The images by their person's folder, or in a flat layout the one that it would have."""
    folders = _by_folder(files)
    if len(folders) == 1 or all(folder and _split_of(folder[-1]) for folder in folders):
        return _by_file_name(folders)
    groups = {folder: list(pictures.values()) for folder, pictures in folders.items()}
    above = {folder[:depth] for folder in folders for depth in range(len(folder))}
    if strays := [file for folder in sorted(above) for file in groups.pop(folder, [])]:
        say(f"Left out {len(strays)} image(s) beside the people's folders, first {strays[0]}")
    return groups


def _below_shared_folders(faces: list[Face]) -> list[Face]:
    """Drops the folders that hold a whole split, so that `train/faces/Ada` is `test/Ada`."""
    shared = posixpath.commonpath(list(map(posixpath.dirname, {face.person for face in faces})))
    if not shared:
        return faces
    return [face._replace(person=face.person.removeprefix(f"{shared}/")) for face in faces]


def read_folders(files: Files) -> dict[str, People]:
    """The people by split. Those of no split are for training."""
    faces: dict[str, list[Face]] = defaultdict(list)
    for folder, pictures in _by_person(files).items():
        split, person = _split_and_person(folder)
        faces[split or "train"] += [face_of(person, file) for file in pictures]
    return {
        split: People(_below_shared_folders(found) if len(faces) > 1 else found)
        for split, found in faces.items()
    }
