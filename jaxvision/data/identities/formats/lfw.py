"""The lists of Labeled Faces in the Wild, such as `peopleDevTrain.txt` and `pairsDevTest.txt`.

A row is `name count` in a list of people, and `name i j` or `name i other j` in a list of pairs,
where i is the number that ends an image's file name. Rows of numbers alone are counts.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import PurePosixPath

import numpy as np

from jaxvision.data.identities import People
from jaxvision.data.io.archives import Files, Member, text_of
from jaxvision.data.io.folders import split_named_in
from jaxvision.data.io.text import numbered_lines
from jaxvision.errors import UserError

_NUMBER = re.compile(r"(?s).*(?<!\d)(\d+)\)?$")


def list_rows(file: str | Member) -> Iterator[tuple[str, list[str]]]:
    """Each row's place and cells. Spaces separate the cells only where no tab does."""
    for number, line in numbered_lines(text_of(file)):
        cells = [cell.strip() for cell in line.split("\t" if "\t" in line else None)]
        yield f"{file}: line {number}", [unicodedata.normalize("NFC", c) for c in cells if c]


def _named_rows(file: str | Member) -> list[tuple[str, list[str]]]:
    rows = [
        (where, cells)
        for where, cells in list_rows(file)
        if len(cells) > 2 or not all(map(str.isdecimal, cells))
    ]
    if not rows:
        raise UserError(f"{file}: the list names nobody")
    return rows


def _by_number(people: People, person: str) -> dict[int, int]:
    """The index of the first of a person's images that has each number."""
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

    def picture(self, name: str, number: str, where: str) -> int:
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
        pairs.append((index.picture(name, i, where), index.picture(other, j, where)))
    if len({index.is_one_person(*pair) for pair in pairs}) < 2:
        raise UserError(f"{file}: it needs pairs of one person and pairs of two; is it cut short?")
    return pairs


def _lists(texts: dict[PurePosixPath, str | Member], kind: str) -> dict[str, str | Member]:
    """The lists of one kind, by the split in their name or else by the name itself."""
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


def apply_lists(files: Files, splits: dict[str, People]) -> dict[str, People]:
    """The splits as the lists give them. `pairs.txt` is the test only if no list says "test"."""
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
