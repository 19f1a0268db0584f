"""Pascal VOC: an XML file for each image, and lists of ids in `ImageSets/Main`."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from jaxvision.data.dataset import Dataset, Example, Problem
from jaxvision.data.documents import read_xml
from jaxvision.data.files import Folder, is_image, portable, read_lines, read_start, split_named_in
from jaxvision.data.images import image_size
from jaxvision.data.problems import NO_LABELS, NO_LIST, unlabelled_pictures
from jaxvision.data.readers.source import ClassIndex, Source, lazily, parse_numbers, stated_size
from jaxvision.data.readers.unlabelled import without_objects
from jaxvision.errors import UserError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_CORNER_TAGS = tuple(f"<{name}>" for name in _CORNERS)


class _Listed(NamedTuple):
    listing: Path
    line: int
    id: str
    xml: Path | None


def _parse(path: Path) -> Element:
    root = read_xml(path)
    if root.tag != "annotation":
        raise UserError(f"{path}: the root element is <{root.tag}>, not VOC's <annotation>")
    return root


def _flag(item: Element, name: str) -> bool:
    return (item.findtext(name) or "").strip().lower() in ("1", "true")


def _read_object(item: Element, where: str) -> tuple[str, list[float], bool]:
    name = (item.findtext("name") or "").strip()
    if not name:
        raise UserError(f"{where}: <name> is missing")
    if len(boxes := item.findall("bndbox")) != 1:
        raise UserError(f"{where}: it has {len(boxes)} <bndbox> elements, and needs one")
    box = parse_numbers(list(map(boxes[0].findtext, _CORNERS)), where, _CORNER_TAGS)
    return name, box, _flag(item, "difficult")


def _locate(folder: Folder, path: Path, written_name: str) -> Path:
    # Files get renamed in pairs, and <filename> is left as it was, so the XML's own name leads.
    suffix = portable(written_name).suffix if is_image(portable(written_name)) else ""
    own_name = f"{path.parent.as_posix()}/{path.stem}{suffix}"
    return folder.find_image(own_name, path) or folder.require_image(
        written_name or path.stem, path
    )


def _read_example(folder: Folder, path: Path, classes: ClassIndex) -> Example:
    root = _parse(path)
    items = enumerate(root.findall("object"), start=1)
    objects = [_read_object(item, f"{path}: object {number}") for number, item in items]
    locate = partial(_locate, folder, path, (root.findtext("filename") or "").strip())
    size = stated_size(root.findtext("size/height"), root.findtext("size/width"), str(path))
    return Example.of(
        id=path.stem,
        origin=str(path),
        locate=locate,
        size=size or image_size(locate()),
        boxes=[box for _, box, _ in objects],
        labels=[classes[name] for name, _, _ in objects],
        difficult=[difficult for _, _, difficult in objects],
    )


def _read(folder: Folder, files: list[Path]) -> Dataset:
    classes = ClassIndex()
    examples = [
        without_objects(p, p.stem) if is_image(p) else _read_example(folder, p, classes)
        for p in files
    ]
    problems = [Problem(NO_LABELS, str(path)) for path in files if is_image(path)]
    return Dataset(examples, classes.names, problems=problems)


def _by_id(annotations: list[Path], year: tuple[str, ...]) -> dict[tuple[str, ...], Path]:
    """The XML files by every end of their path, since an id may have folders in it."""
    own = [path for path in annotations if path.parts[: len(year)] == year] or annotations
    shallowest_last = sorted(own, key=lambda path: -len(path.parts))
    places = {(*path.parts[len(year) : -1], path.stem): path for path in shallowest_last}
    return {place[start:]: path for place, path in places.items() for start in range(len(place))}


def _read_list(listing: Path, by_id: Callable[[tuple], dict]) -> Iterator[_Listed]:
    # A download of several years has one ImageSets folder for each.
    files = by_id(next(p for p in listing.parents if p.name.lower() == "imagesets").parent.parts)
    for number, line in read_lines(listing):
        parts = portable(line.rpartition(".")[0] if is_image(line) else line).parts
        ends = (files.get(parts[start:]) for start in range(len(parts)))
        yield _Listed(listing, number, line, next(filter(None, ends), None))


def _read_listed(folder: Folder, ids: list[_Listed]) -> Dataset:
    """A picture that is listed and has no XML file is background."""
    files = (i.xml or folder.require_image(i.id, i.listing, f": line {i.line}") for i in ids)
    return _read(folder, list(dict.fromkeys(files)))


def _by_lists(folder: Folder, annotations: list[Path], lists: dict[str, list[Path]]) -> Source:
    by_id = cache(partial(_by_id, annotations))
    ids = {split: [i for p in own for i in _read_list(p, by_id)] for split, own in lists.items()}
    listed = {entry.xml for entries in ids.values() for entry in entries}
    unlisted = tuple(Problem(NO_LIST, str(path)) for path in annotations if path not in listed)
    return Source("voc", lazily(partial(_read_listed, folder), ids), False, unlisted)


def _split_lists(folder: Folder) -> dict[str, list[Path]]:
    lists: dict[str, list[Path]] = {}
    for path in folder.with_suffix(".txt"):
        places = [part.lower() for part in path.parts[-3:-1]]
        is_list = places == ["imagesets", "main"] or places[-1:] == ["imagesets"]
        # `cat_train.txt` and its like are lists for classification.
        if is_list and "_" not in path.stem and read_lines(path):
            lists.setdefault(split_named_in(path.stem) or path.stem.lower(), []).append(path)
    for whole in ("trainval", "default"):
        if whole in lists and "train" not in lists:
            lists["train"] = lists.pop(whole)
    return lists


def recognise(folder: Folder) -> Source | None:
    annotations = folder.with_suffix(".xml")
    if not any(b"<annotation" in read_start(path) for path in annotations[:20]):
        return None
    if lists := _split_lists(folder):
        return _by_lists(folder, annotations, lists)
    splits = lazily(partial(_read, folder), folder.by_split(annotations, names_count=False))
    return Source("voc", splits, False, unlabelled_pictures(folder.images, annotations))


def open_file(path: Path, folder: Folder) -> Source:
    return Source("voc", lazily(partial(_read, folder), {"train": [path]}), declares_classes=False)
