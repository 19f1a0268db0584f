"""Reads identities from folders, LFW's lists, Omniglot's runs and TensorFlow Datasets.

- A person is a folder of images, or in a flat folder the name in `Name_0001.jpg`.
- A row of LFW's `peopleDevTrain.txt` is `name count`. One of `pairsDevTest.txt` is `name i j` or
  `name i other j`, where i ends an image's file name. Rows of numbers alone are counts.
- An Omniglot run is a folder whose `class_labels.txt` pairs each query with its answer.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from jaxvision.console import say
from jaxvision.data.boxes.formats.tfds import keys_of, prepared_builder, records_of, split_names
from jaxvision.data.identities import Face, People, Trial
from jaxvision.data.io.archives import Files, Member, list_files, text_of
from jaxvision.data.io.folders import (
    UNSPLIT,
    doubtful_split,
    is_image,
    is_plainly_a_split,
    portable,
    split_named_in,
)
from jaxvision.data.io.text import numbered_lines, read_bytes
from jaxvision.data.splits import NoLabelsError
from jaxvision.errors import UserError


def _face_of(person: str, file: str | Member) -> Face:
    locate = file.read_bytes if isinstance(file, Member) else partial(Path, file)
    return Face(unicodedata.normalize("NFC", person), str(file), locate)


def _split_of(folder: str) -> str | None:
    return "test" if folder == "images_evaluation" else split_named_in(folder)  # Omniglot's name.


def _split_and_person(parts: tuple[str, ...], siblings: dict) -> tuple[str | None, str]:
    """Finds the split among the folders above a person's, since Val Kilmer is no split.

    `siblings` has the names in each folder, which tell `test` from `test tube`.
    """
    named = [(depth, s) for depth, name in enumerate(parts[:-1]) if (s := _split_of(name))]
    for depth, split in reversed(named):
        name = parts[depth]
        if not split_named_in(name) or is_plainly_a_split(name, siblings[parts[:depth]]):
            return split, "/".join(parts[depth + 1 :])
    for depth, split in named:
        if split != "train":
            raise doubtful_split("/".join(parts[: depth + 1]), split)
    return None, "/".join(parts)


def _name_in(folder: tuple[str, ...], name: str) -> str:
    return re.sub(r"[\s_.(-]*\d+\)?$", "", name.rpartition(".")[0]) or "".join(folder[-1:])


def _by_folder(files: Files) -> dict[tuple[str, ...], dict[str, str | Member]]:
    """Indexes the images by their folder's parts and their name."""
    folders: dict[str, dict] = defaultdict(dict)
    for place in filter(is_image, files):
        folder, _, name = place.rpartition("/")
        folders[folder][name] = files[place]
    return {tuple(folder.split("/") if folder else ()): own for folder, own in folders.items()}


def _by_file_name(folders: dict[tuple[str, ...], dict]) -> dict[tuple[str, ...], list]:
    groups = defaultdict(list)
    for folder, images in folders.items():
        for name, file in images.items():
            groups[(*folder, _name_in(folder, name))].append(file)
    return groups


def _by_person(files: Files) -> dict[tuple[str, ...], list[str | Member]]:
    """Groups the images by their person's folder, or in a flat layout by their file names."""
    folders = _by_folder(files)
    if len(folders) == 1 or all(folder and _split_of(folder[-1]) for folder in folders):
        return _by_file_name(folders)
    groups = {folder: list(images.values()) for folder, images in folders.items()}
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


def _refuse_backups(firsts: list[Face]) -> None:
    """Refuses `Ada` beside its copy `backup/Ada`, going by the first image of each person."""
    namesakes = defaultdict(list)
    for face in firsts:
        namesakes[face.person.rpartition("/")[2], PurePosixPath(face.origin).name].append(face)
    for own in (own for own in namesakes.values() if len(own) > 1):
        seen = dict[Any, Face]()
        for face in own:
            content = read_bytes(file) if isinstance(file := face.locate(), Path) else file
            if (first := seen.setdefault(content, face)).person != face.person:
                raise UserError(
                    f"{first.origin} and {face.origin} are one image of two people; "
                    "if one folder is a backup, keep one copy"
                )


def _read_folders(files: Files) -> dict[str, People]:
    """Reads the people of each split. Those of no split train, unless there is a `train`."""
    groups, siblings = _by_person(files), defaultdict(set)
    for folder in groups:
        for depth, name in enumerate(folder):
            siblings[folder[:depth]].add(name)
    places = {folder: _split_and_person(folder, siblings) for folder in groups}
    rest = UNSPLIT if any(split == "train" for split, _ in places.values()) else "train"
    faces: dict[str, list[Face]] = defaultdict(list)
    for folder, (split, person) in places.items():
        faces[split or rest] += [_face_of(person, file) for file in groups[folder]]
    for found in faces.values():
        _refuse_backups(list({face.person: face for face in reversed(found)}.values()))
    return {
        split: People(_below_shared_folders(found) if len(faces) > 1 else found)
        for split, found in faces.items()
    }


_NUMBER = re.compile(r"(?s).*(?<!\d)(\d+)\)?$")


def _list_rows(file: str | Member) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's place and cells. Spaces separate the cells only where no tab does."""
    for number, line in numbered_lines(text_of(file)):
        cells = [cell.strip() for cell in line.split("\t" if "\t" in line else None)]
        yield f"{file}: line {number}", [unicodedata.normalize("NFC", c) for c in cells if c]


def _named_rows(file: str | Member) -> list[tuple[str, list[str]]]:
    rows = [
        (where, cells)
        for where, cells in _list_rows(file)
        if len(cells) > 2 or not all(map(str.isdecimal, cells))
    ]
    if not rows:
        raise UserError(f"{file}: the list names nobody")
    return rows


def _by_number(people: People, person: str) -> dict[int, int]:
    """Maps the number that ends a file name to the first of a person's images that has it."""
    stems = {i: people.faces[i].origin.rpartition(".")[0] for i in reversed(people.groups[person])}
    return {int(end[1]): i for i, stem in stems.items() if (end := _NUMBER.match(stem))}


class _Index:
    """Finds people by the name of their own folder, and their images by number."""

    def __init__(self, people: People) -> None:
        self._people, self._names = people, defaultdict(list)
        for person in people.groups:
            self._names[person.rpartition("/")[2]].append(person)
        self._numbered = cache(partial(_by_number, people))

    def person(self, name: str, where: str) -> str:
        found = self._names.get(name)
        if not found:
            raise UserError(f"{where}: there are no images of {name!r}")
        if len(found) > 1:
            raise UserError(f"{where}: {name!r} could be {found[0]} or {found[1]}; keep one copy")
        return found[0]

    def is_one_person(self, first: int, second: int) -> bool:
        return self._people.labels[first] == self._people.labels[second]

    def image(self, name: str, number: str, where: str) -> int:
        numbered = self._numbered(self.person(name, where))
        if not number.isdecimal() or int(number) not in numbered:
            raise UserError(f"{where}: {name!r} has no image numbered {number!r}")
        return numbered[int(number)]


def _read_people(file: str | Member, index: _Index) -> set[str]:
    names = set()
    for where, cells in _named_rows(file):
        if len(cells) > 2:
            raise UserError(f"{where}: expected `name count`, not {len(cells)} values")
        names.add(index.person(cells[0], where))
    return names


def _read_pairs(file: str | Member, index: _Index) -> list[tuple[int, int]]:
    pairs = []
    for where, cells in _named_rows(file):
        if len(cells) not in (3, 4):
            raise UserError(f"{where}: expected `name i j` or `name i other j`, separated by tabs")
        name, i, other, j = cells if len(cells) == 4 else (*cells[:2], cells[0], cells[2])
        pairs.append((index.image(name, i, where), index.image(other, j, where)))
    if len({index.is_one_person(*pair) for pair in pairs}) < 2:
        raise UserError(f"{file}: it needs pairs of one person and pairs of two; is it cut short?")
    return pairs


def _lists(texts: dict[PurePosixPath, str | Member], kind: str) -> dict[str, str | Member]:
    """Finds the lists of one kind, by the split in their name or else by the name itself."""
    found: dict[str, str | Member] = {}
    for place, file in (item for item in texts.items() if item[0].name.lower().startswith(kind)):
        split = split_named_in(place.stem) or (kind if place.stem.lower() == kind else None)
        if split and found.setdefault(split, file) is not file:
            raise UserError(f"{file}: {found[split]} lists the same split; keep one of them")
    return found


def _listed(everyone: People, names: set[str], pairs: list[tuple[int, int]]) -> People:
    names = names | {everyone.faces[index].person for pair in pairs for index in pair}
    kept = [index for index, face in enumerate(everyone.faces) if face.person in names]
    return People(everyone.only(names).faces, np.searchsorted(kept, pairs) if pairs else None)


def _apply_lists(files: Files, splits: dict[str, People]) -> dict[str, People]:
    """Splits the people as the lists say. `pairs.txt` is the test only if nothing else is."""
    texts = {PurePosixPath(p): file for p, file in files.items() if p[-4:].lower() == ".txt"}
    people, pairs = _lists(texts, "people"), _lists(texts, "pairs")
    if not people and not pairs:
        return splits
    if "pairs" in pairs and "test" not in {*people, *pairs, *splits}:
        pairs["test"] = pairs.pop("pairs")
    people.pop("people", None)  # It lists the folds of `pairs.txt`, which that file shows itself.
    if "train" not in people:
        pairs.pop("train", None)  # They cover only some of those who may be trained on.
    everyone = People([face for split in splits.values() for face in split.faces])
    index, splits = _Index(everyone), dict(splits)
    for split in people | pairs:
        names = _read_people(people[split], index) if split in people else set()
        listed = _read_pairs(pairs[split], index) if split in pairs else []
        splits[split] = _listed(everyone, names, listed)
    if "train" in splits and "test" in {*people, *pairs}:
        splits["train"] = splits["train"].without(splits["test"].groups)
    return splits


_RUN_LABELS = "class_labels.txt"


def _place_in_run(files: Files, run: PurePosixPath, reference: str, where: str) -> PurePosixPath:
    """Finds a listed image by its last folder and name, as the run may have been renamed."""
    place = run.joinpath(*portable(reference).parts[-2:])
    if str(place) not in files:
        raise UserError(f"{where}: its image {reference} is missing")
    return place


def _read_run(files: Files, run: PurePosixPath) -> tuple[list[Face], list[Face]]:
    """Reads a run's answers and queries. A class is named after its answer."""
    answers, queries = {}, []
    for where, cells in _list_rows(files[str(run / _RUN_LABELS)]):
        if len(cells) != 2:
            raise UserError(f"{where}: expected a test image and its training image")
        query, answer = (_place_in_run(files, run, cell, where) for cell in cells)
        answers[answer] = _face_of(str(answer), files[str(answer)])
        queries.append(_face_of(str(answer), files[str(query)]))
    if not queries:
        raise UserError(f"{files[str(run / _RUN_LABELS)]}: the run has no trials")
    return [answers[place] for place in sorted(answers)], queries


def _take_runs(files: Files) -> tuple[People, Files]:
    """Returns the runs as people with trials, and the files that belong to no run."""
    lists = (PurePosixPath(place) for place in files if place.endswith(_RUN_LABELS))
    runs = sorted(place.parent for place in lists if place.name == _RUN_LABELS)
    faces: list[Face] = []
    trials = []
    for run in runs:
        answers, queries = _read_run(files, run)
        indices = len(faces) + np.arange(len(answers) + len(queries))
        trials.append(Trial(indices[: len(answers)], indices[len(answers) :]))
        faces += answers + queries
    if inside := tuple(f"{run}/" if run.parts else "" for run in runs):
        files = {place: file for place, file in files.items() if not place.startswith(inside)}
    return People(faces, trials=trials), files


def _encoded_image(records: Any, index: int) -> bytes:
    return bytes(records[index]["image"])


def _read_records(builder: Any, name: str, split: str) -> People:
    records, feature, faces = records_of(builder, split), builder.info.features["label"], []
    for index in range(len(records)):
        label = records[index]["label"]
        if isinstance(label, bytes | str):
            person = label if isinstance(label, str) else label.decode(errors="replace")
        elif label >= 0:
            person = feature.int2str(int(label)) if hasattr(feature, "int2str") else str(label)
        else:
            continue  # TFDS gives -1 where a label is withheld.
        origin = f"tfds:{name} {split}: record {index}"
        faces.append(Face(person, origin, partial(_encoded_image, records, index)))
    return People(faces)


def _check_features(builder: Any, name: str) -> None:
    if not {"image", "label"} <= keys_of(builder.info.features):
        raise NoLabelsError(f"tfds:{name}: it has no `image` with a `label`")


def read_tfds(name: str) -> dict[str, People]:
    builder = prepared_builder(name, _check_features)
    return {
        ours: _read_records(builder, name, theirs) for ours, theirs in split_names(builder).items()
    }


def read_files(root: Path) -> dict[str, People]:
    files = list_files(root)
    runs, files = _take_runs(files)
    splits = _apply_lists(files, _read_folders(files))
    if runs:
        splits |= {"evaluation": splits["test"]} if "test" in splits else {}
        splits["test"] = runs
    if not splits:
        raise NoLabelsError(f"{root}: found no images; it needs one folder of images a person")
    return splits
