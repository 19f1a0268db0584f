"""YOLO: rows of `class cx cy w h` in fractions, in a text file for each image.

The class names and splits stand in Ultralytics' YAML file, or in Darknet's files.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.boxes.columns import ImageInfo, examples_of, parse_column
from jaxvision.data.boxes.problems import NO_FOLDER, NO_LABELS
from jaxvision.data.io.folders import (
    Folder,
    as_prefix,
    files_below,
    folded,
    folder_of,
    is_image,
    portable,
    split_named_in,
    stem_of,
)
from jaxvision.data.io.images import image_size
from jaxvision.data.io.text import (
    File,
    class_name,
    parse_number,
    read_lines,
    read_start,
    read_text,
    read_yaml,
)
from jaxvision.data.splits import NoLabelsError, Problem, Source, lazily
from jaxvision.errors import UserError

_A_ROW = "a row is `class cx cy w h` or a polygon"

_IMAGE_FOLDERS = ("images", "jpegimages")


class _Form(NamedTuple):
    classes: list[str]
    has_keypoints: bool = False
    """Whether the values after the box are a pose. If not, a long row is a polygon."""
    label_folders: tuple[Path, ...] = ()
    """More places to look, since labelling tools save to any folder that they are given."""
    texts_in: Callable[[Path], dict[str, str]] | None = None
    """A cache of `_texts_in`, where folders were listed already."""


def _fit(boxes: np.ndarray) -> np.ndarray:
    """Tells which rows of `cx cy w h` lie within the image."""
    return (abs(boxes[:, :2] - 0.5) + boxes[:, 2:4] / 2 <= 0.52).all(axis=1)


def _are_poses(rows: np.ndarray) -> bool:
    """Tells whether most rows read as a box with points inside it, all round its centre."""
    points = rows[:, 4:].reshape(len(rows), -1, 2)
    # A pose has its hidden points at 0 0.
    offsets = (points - rows[:, None, :2]) * points.any(axis=2, keepdims=True)
    inside = (abs(offsets) <= rows[:, None, 2:4] / 2 + 0.01).all(axis=(1, 2))
    around = ((offsets < 0).any(axis=1) & (offsets > 0).any(axis=1)).all(axis=1)
    return bool((inside & around).mean() > 0.5)


def _fit_beyond_chance(rows: np.ndarray) -> bool:
    """Tells whether too many rows start with a box for polygons to do so. Rotated boxes may."""
    skew = rows[:, :2] - rows[:, 2:4] + rows[:, 4:6] - rows[:, 6:8]
    are_rotated_boxes = rows.shape[1] == 8 and np.median(abs(skew)) < 0.01
    return len(rows) >= 20 and bool(_fit(rows).all()) and not are_rotated_boxes


def _are_boxes(rows: np.ndarray, where: str) -> bool:
    """Decides whether rows of one length, without their class, are boxes or else polygons."""
    more, fit = rows[:, 4:], _fit(rows).mean() >= 0.9
    if more.shape[1] == 1:  # A confidence or a track id, unless the confidence comes first.
        if ((more < 0) | ((more > 1) & (more % 1 > 0))).any() or _fit(rows[:, 1:]).all() > fit:
            raise UserError(f"{where}: 6 values; only a confidence or a track id may follow a box")
        return True
    has_flags = more.shape[1] % 3 == 0 and bool(np.isin(more[:, 2::3], (0, 1, 2)).all())
    is_polygon = more.shape[1] % 2 == 0 and abs(more).max() <= 1.5
    if not is_polygon:
        return has_flags or more.shape[1] == 2
    if fit and (has_flags or more.shape[1] == 2 or _are_poses(rows) or _fit_beyond_chance(rows)):
        raise UserError(
            f"{where}: this may be a polygon, or a box with more values after it; for boxes keep "
            "five values a row or give `kpt_shape`, and for polygons repeat one row's last point"
        )
    return False


def _as_boxes(rows: list[list[str]], places: list[str], form: _Form) -> list[list]:
    """Gives `class cx cy w h` for rows that are not just that. A polygon gives the box around it.

    Polygons differ in length, so only rows of one length can be boxes with more values.
    """
    values, by_length = [], defaultdict(list)
    for words, where in zip(rows, places, strict=True):
        if len(words) < 5:
            raise UserError(f"{where}: {len(words)} values; {_A_ROW}")
        values.append([parse_number(word, where, "a value") for word in words])
        by_length[len(words)].append(len(values) - 1)
    for length, own in by_length.items():
        if length == 5 or form.has_keypoints:
            continue
        table, where = np.array([values[row][1:] for row in own]), places[own[0]]
        may_be_boxes = length == 6 or by_length.keys() <= {5, 6, length}
        if may_be_boxes and _are_boxes(table, where):
            continue
        if length % 2 == 0:
            raise UserError(f"{where}: {length} values; {_A_ROW}")
        low, high = (end(table.reshape(len(own), -1, 2), axis=1) for end in (np.min, np.max))
        for row, box in zip(own, np.hstack([(low + high) / 2, high - low]).tolist(), strict=True):
            values[row][1:] = box
    return [row[:5] for row in values]


def _check_rows(rows: np.ndarray, where: Callable[[int], str], classes: int) -> None:
    unknown, large = ~np.isin(rows[:, 0], np.arange(classes)), (abs(rows[:, 1:]) > 1.5).any(axis=1)
    if unknown.any():
        row = int(unknown.argmax())
        raise UserError(f"{where(row)}: class {rows[row, 0]:g} is not one of 0 to {classes - 1}")
    if large.any():
        row = int(large.argmax())
        raise UserError(f"{where(row)}: the values are not fractions of the image, from 0 to 1")


def _read_rows(labels: list[str | None], form: _Form) -> tuple[np.ndarray, np.ndarray]:
    """Returns the index of each row's file, and the rows as `class cx cy w h`."""
    files, lines, values, odd = list[int](), [], list[Any](), dict[int, list[str]]()
    for index, path in enumerate(labels):
        for number, line in read_lines(path) if path else ():
            words = (line if "." in line else line.replace(",", ".")).split()  # Decimal commas.
            if len(words) != 5:
                odd[len(files)], words = words, ["0"] * 5
            values += words
            files.append(index)
            lines.append(number)

    def where(row: int) -> str:
        return f"{labels[files[row]]}: line {lines[row]}"

    rows = parse_column(values, lambda cell: where(cell // 5), "a value").reshape(-1, 5)
    if odd:
        rows[list(odd)] = _as_boxes(list(odd.values()), list(map(where, odd)), form)
    _check_rows(rows, where, len(form.classes))
    return np.array(files, int), rows


def _corners(rows: np.ndarray) -> np.ndarray:
    """Converts rows to `xyxy`, and clips edges that rounding has left a hair outside."""
    corners = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
    return np.where(abs(corners - corners.clip(0, 1)) < 0.005, corners.clip(0, 1), corners)


def _read_examples(images: list[str], labels: list[str | None], form: _Form) -> list[Example]:
    image, rows = _read_rows(labels, form)
    infos = [
        ImageInfo(stem_of(path), text or path, partial(Path, path), image_size(path))
        for path, text in zip(images, labels, strict=True)
    ]
    sizes = np.reshape([info.size for info in infos], (-1, 2))
    boxes = _corners(rows) * np.tile(sizes[image, ::-1], 2)
    return examples_of(infos, image, boxes=boxes, labels=rows[:, 0].astype(np.int32))


def _label_folders(folder: Path, extra: tuple[Path, ...]) -> list[Path]:
    """Lists where labels may lie: in a mirror of `images`, with the images, or below them."""
    parts = folder.parts
    mirrored = [
        Path(*parts[:index], name, *parts[index + 1 :])
        for index in reversed(range(len(parts)))
        if parts[index].lower() in _IMAGE_FOLDERS
        for name in ("labels", "Labels")
    ]
    return [*mirrored, folder, folder / "labels", *extra]


def _texts_in(folder: Path) -> dict[str, str]:
    """Indexes a folder's text files by their stem, both exact and folded."""
    texts = {stem_of(path): path for path in files_below(folder, 0) if path[-4:].lower() == ".txt"}
    return {folded(stem): path for stem, path in texts.items()} | texts


def _refuse_rivals(first: str, second: str) -> None:
    if read_text(first).split() != read_text(second).split() and holds_rows(second):
        raise UserError(
            f"{first} and {second} label one image differently; move one out of the folder"
        )


def _label_files(images: list[str], form: _Form) -> Iterator[str | None]:
    """Yields the label file of each image."""
    listed, stems = form.texts_in or cache(_texts_in), list(map(stem_of, images))
    taken = set(stems)

    @cache
    def near(folder: str) -> dict[str, str]:
        found = dict[str, str]()
        for texts in map(listed, _label_folders(Path(folder), form.label_folders)):
            for stem, path in texts.items():
                if found.setdefault(stem, path) != path and stem in taken:
                    _refuse_rivals(found[stem], path)
        return found

    def find(stem: str, texts: dict[str, str]) -> str | None:
        found = texts.get(stem) or texts.get(folded(stem))
        # `a.txt` serves `A.jpg`, but not if there is an `a.jpg` too.
        return found if found and ((own := stem_of(found)) == stem or own not in taken) else None

    return map(find, stems, map(near, map(folder_of, images)))


def holds_rows(path: File) -> bool:
    """Tells labels from the lists, names and notes that lie among them."""
    return bool(re.match(rb"\W*\d[\d.]*([ \t]+[-\d.,e]+){4}", read_start(path)))


def _read_labels(form: _Form, images: list[str]) -> Dataset:
    labels = list(_label_files(images, form))
    if images and not any(labels):
        expected = _label_folders(Path(images[0]).parent, ())[0] / f"{stem_of(images[0])}.txt"
        raise NoLabelsError(f"{expected}: missing, like every label file of its split")
    pairs = zip(images, labels, strict=True)
    problems = [Problem(NO_LABELS, image) for image, label in pairs if label is None]
    return Dataset(_read_examples(images, labels, form), form.classes, problems=problems)


_KEYS = {key: re.compile(rb"\b%s[\"']?\s*[:=]" % key.encode()) for key in ("names", "nc", "train")}

_NAMES_FILES = ("classes.txt", "names.txt", "labels.txt")

type _Places = dict[str, list[Path]]
"""The folders or list files of each split."""


def _find(reference: str, *bases: Path) -> Path | None:
    """Finds a path that was written on another machine, by its longest suffix that exists."""
    parts = portable(reference).parts
    # Without its split, `test/images` could turn into the folder of all images.
    shortest = 2 if len(parts) > 1 and split_named_in(parts[-2]) else 1
    ends = [parts[start:] for start in range(max(len(parts) - shortest + 1, 1))]
    return next(filter(os.path.exists, (b.joinpath(*end) for end in ends for b in bases)), None)


def _listed_images(listing: Path, *bases: Path) -> list[str]:
    images = []
    for number, line in read_lines(listing):
        image = _find(line, listing.parent, *bases)
        if image is None or not is_image(image):
            raise UserError(f"{listing}: line {number}: there is no image {line}")
        images.append(str(image))
    return images


def _each_once(images: list[str]) -> list[str]:
    """Drops repeats, also where lists spell one folder in several ways."""
    in_full, first = cache(os.path.abspath), dict[tuple[str, str], str]()
    for image in images:
        first.setdefault((in_full(folder_of(image)), image.rpartition(os.sep)[2]), image)
    return list(first.values())


def _images_in(places: list[Path], others: list[Path], bases: tuple[Path, ...]) -> list[str]:
    """Lists the images in folders and lists, but not in another split's folder inside them."""
    images = []
    for place in places:
        inner = tuple(as_prefix(other) for other in others if place in other.parents)
        found = files_below(place) if place.is_dir() else _listed_images(place, *bases)
        images += [image for image in found if is_image(image) and not image.startswith(inner)]
    return _each_once(images)


def _splits_at(places: _Places, form: _Form, *bases: Path) -> dict[str, Any]:
    def read(own: list[Path]) -> Dataset:
        others = [place for split in places.values() if split is not own for place in split]
        return _read_labels(form, _images_in(own, others, bases))

    return lazily(read, places)


def _split_places(settings: dict, path: Path, bases: tuple) -> tuple[_Places, list[Problem]]:
    """Finds each split's folders. A missing test is only counted, as Roboflow always names one."""
    places, problems = {}, []
    for key, entry in settings.items():
        if not (key.isalpha() and (split := split_named_in(key))) or entry in ("", "null", "~", []):
            continue
        parts = entry if isinstance(entry, list) else [entry]
        found = [place for part in parts if (place := _find(str(part), *bases))]
        if len(found) == len(parts):
            places[split] = found
        elif split == "train" or found:
            raise UserError(f"{path}: {key}: there is no folder or list {entry!r:.200}")
        else:
            problems.append(Problem(NO_FOLDER, f"{path}: {key}: {entry}"))
    return places, problems


def _class_names(names: Any, path: Path) -> list[str]:
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise UserError(f"{path}: names: the classes must be numbered 0 to {len(names) - 1}")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n for n in names):
        raise UserError(f"{path}: names: expected a list of class names, or numbers with names")
    names = list(map(class_name, names))
    if len(set(names)) < len(names):
        raise UserError(f"{path}: names: {Counter(names).most_common(1)[0][0]!r} is there twice")
    return names


def _read_names(path: Path) -> list[str]:
    lines = read_lines(path)
    for expected, (number, _) in enumerate(lines, start=1):
        if number != expected:
            raise UserError(
                f"{path}: line {expected} is empty, so the numbers of the classes below it are "
                "unclear; name it or remove it"
            )
    return _class_names([line for _, line in lines], path)


def _declared_classes(settings: dict, path: Path, bases: tuple) -> list[str]:
    names = settings.get("names")
    if names is None and re.fullmatch(r"[1-9]\d{0,4}", str(settings.get("nc")), re.ASCII):
        classes = list(map(str, range(int(settings["nc"]))))
    elif not isinstance(names, str):
        classes = _class_names(names, path)
    elif (file := _find(names, *bases)) and file.is_file():
        classes = _read_names(file)
    else:
        raise UserError(f"{path}: names: {names!r:.200} is neither a list of names nor a file")
    if (count := settings.get("nc", "")) not in ("", str(len(classes))):
        raise UserError(f"{path}: nc is {count!r:.40}, but there are {len(classes)} names")
    return classes


def _read_settings(path: Path) -> dict:
    """Reads a YAML file, or Darknet's `.data` file, which says the same as `key = value`."""
    if path.suffix.lower() == ".data":
        pairs = (re.sub(r"(^|\s)#.*", "", line).partition("=") for _, line in read_lines(path))
        return {key.strip(): value.strip() for key, _, value in pairs}
    if not isinstance(settings := read_yaml(path), dict):
        raise UserError(f"{path}: expected `names`, `train` and `val`")
    return settings


def _is_split_list(path: str) -> bool:
    """Tells a list such as `2007_train.txt` from the labels of an image called `train.jpg`."""
    if not split_named_in(stem_of(path)):
        return False
    first_line = b"".join(read_start(path).strip().splitlines()[:1])
    return is_image(portable(first_line.decode(errors="replace")))


def _lists_in(folder: Folder) -> _Places:
    lists = defaultdict(list)
    for path in map(Path, filter(_is_split_list, folder.ending_in(".txt"))):
        lists[split_named_in(path.stem) or ""].append(path)
    return lists


def _by_layout(folder: Folder, form: _Form) -> Source:
    """Takes the splits from lists such as `train.txt`, or else from the folders' names."""
    if lists := _lists_in(folder):
        return Source("yolo", _splits_at(lists, form, folder.root), declares_classes=True)
    folders = folder.by_split(folder.images, names_count=False)
    return Source("yolo", lazily(partial(_read_labels, form), folders), declares_classes=True)


def open_file(path: Path, folder: Folder) -> Source:
    settings = _read_settings(path)
    bases = (path.parent / portable(str(settings.get("path") or ".")), path.parent, folder.root)
    form = _Form(_declared_classes(settings, path, bases), "kpt_shape" in settings)
    places, problems = _split_places(settings, path, bases)
    if not places:
        return _by_layout(folder, form)
    if path.suffix.lower() == ".data":  # It has no key for a test list.
        named = [place for split in places.values() for place in split]
        places = {s: p for s, p in _lists_in(folder).items() if p[0] not in named} | places
    return Source("yolo", _splits_at(places, form, *bases), True, tuple(problems))


def is_settings(path: File) -> bool:
    """Tells a data set's settings from a network's, which have `nc` too."""
    start = read_start(path, 1 << 20)
    keys = {key for key, pattern in _KEYS.items() if pattern.search(start)}
    return "names" in keys or {"nc", "train"} <= keys


def _recognise_settings(folder: Folder, *suffixes: str) -> Source | None:
    files = list(filter(is_settings, folder.with_suffix(*suffixes)))
    files = [path for path in files if len(path.parts) == min(len(p.parts) for p in files)]
    if len(files) > 1:
        raise UserError(f"{files[0]} and {files[1]} both describe a data set; name the one to use")
    return open_file(files[0], folder) if files else None


def has_own_settings(folder: Folder) -> bool:
    """Tells whether a YAML file at the top of the folder says which of its files are the data."""
    files = folder.with_suffix(".yaml", ".yml")
    return any(path.parent == folder.root and is_settings(path) for path in files)


def recognise(folder: Folder) -> Source | None:
    return _recognise_settings(folder, ".yaml", ".yml")


def _names_files(folder: Folder) -> list[Path]:
    texts = [
        path for path in folder.with_suffix(*_NAMES_FILES) if path.name.lower() in _NAMES_FILES
    ]
    return folder.with_suffix(".names", ".labels") + [p for p in texts if not holds_rows(p)]


def _other_label_folders(folder: Folder, names_files: list[Path], form: _Form) -> tuple[Path, ...]:
    """Finds labels that were saved elsewhere: with the innermost names file, or else anywhere."""
    if len(set(map(stem_of, folder.images))) < len(folder.images):
        return ()  # Two images would share their labels.
    beside = tuple(sorted((path.parent for path in names_files), key=lambda p: -len(p.parts))[:1])
    if any(_label_files(folder.images, form._replace(label_folders=beside))):
        return beside
    return tuple(map(Path, dict.fromkeys(map(folder_of, folder.likely(holds_rows, ".txt")))))


def refuse_rows(path: Path, folder: Folder) -> Source:
    raise UserError(f"{path}: this labels one image; name the folder, or its YAML file")


def recognise_darknet(folder: Folder) -> Source | None:
    if source := _recognise_settings(folder, ".data"):
        return source
    if not folder.ending_in(".txt"):
        return None
    files, form = _names_files(folder), _Form([], texts_in=cache(_texts_in))
    form = form._replace(label_folders=_other_label_folders(folder, files, form))
    labels = filter(None, _label_files(folder.images, form))
    if not any(files or holds_rows(path) for path in labels):
        return None
    if not files:
        raise UserError(f"{folder.root}: YOLO labels need a YAML file with `names`, or classes.txt")
    first, *others = map(_read_names, files)
    for path, names in zip(files[1:], others, strict=True):
        if names != first:
            raise UserError(f"{files[0]} and {path} list different classes")
    return _by_layout(folder, form._replace(classes=first))
