"""Pascal VOC: an XML file for each image, and lists of ids in `ImageSets/Main`."""

import xml.etree.ElementTree as ElementTree
from functools import partial
from pathlib import Path

from jaxvision.data.dataset import Dataset, Example, Problem
from jaxvision.data.files import Folder, is_image, portable, read_lines, split_named_in
from jaxvision.data.images import image_size
from jaxvision.data.problems import NO_LABELS, UNLISTED
from jaxvision.data.readers.source import ClassIndex, Source, lazily, parse_number
from jaxvision.data.readers.unlabelled import without_objects
from jaxvision.errors import UserError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise UserError(f"{path}: not valid XML: {error}") from None
    if root.tag != "annotation":
        raise UserError(f"{path}: the root element is <{root.tag}>, not VOC's <annotation>")
    return root


def _flag(item: ElementTree.Element, name: str) -> bool:
    return (item.findtext(name) or "").strip().lower() in ("1", "true")


def _read_object(item: ElementTree.Element, where: str) -> tuple[str, list[float], bool]:
    name = (item.findtext("name") or "").strip()
    if not name:
        raise UserError(f"{where}: <name> is missing")
    box = [parse_number(item.findtext(f"bndbox/{tag}"), where, f"<{tag}>") for tag in _CORNERS]
    return name, box, _flag(item, "difficult")


def _declared_size(root: ElementTree.Element, path: Path) -> tuple[int, int] | None:
    height, width = (
        round(parse_number((root.findtext(f"size/{tag}") or "").strip() or "0", str(path), tag))
        for tag in ("height", "width")
    )
    return (height, width) if height > 0 and width > 0 else None


def _locate(folder: Folder, path: Path, written_name: str) -> Path:
    # Files get renamed in pairs, and <filename> is left as it was, so the XML's own name leads.
    suffix = portable(written_name).suffix if is_image(portable(written_name)) else ""
    own_name = f"{path.parent.name}/{path.stem}{suffix}"
    return folder.find_image(own_name, path) or folder.require_image(
        written_name or path.stem, path
    )


def _read_example(folder: Folder, path: Path, classes: ClassIndex) -> Example:
    root = _parse(path)
    items = enumerate(root.findall("object"), start=1)
    objects = [_read_object(item, f"{path}: object {number}") for number, item in items]
    locate = partial(_locate, folder, path, (root.findtext("filename") or "").strip())
    return Example.of(
        id=path.stem,
        origin=str(path),
        locate=locate,
        size=_declared_size(root, path) or image_size(locate()),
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


def _listed_files(folder: Folder, annotations: list[Path], listing: Path) -> list[Path]:
    """The XML file of each id in a list, or the picture itself if it has none."""
    # A download of several years has one ImageSets folder for each.
    year = next(p for p in listing.parents if p.name.lower() == "imagesets").parent
    by_id = {path.stem: path for path in annotations if path.is_relative_to(year)}
    by_id |= {f"{path.parent.name}/{path.stem}": path for path in annotations}
    files = []
    for number, line in read_lines(listing):
        name = portable(line).with_suffix("") if is_image(portable(line)) else portable(line)
        xml = by_id.get("/".join(name.parts[-2:])) or by_id.get(name.name)
        files.append(xml or folder.require_image(line, listing, f": line {number}"))
    return files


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
    if not any(b"<annotation" in path.read_bytes()[:4096] for path in annotations[:20]):
        return None

    def read_listed(lists: list[Path]) -> Dataset:
        return _read(folder, [f for one in lists for f in _listed_files(folder, annotations, one)])

    if lists := _split_lists(folder):
        return Source("voc", lazily(read_listed, lists), declares_classes=False)
    splits = folder.by_split(annotations, names_count=False)
    # labelImg writes no file for a picture that is still to be labelled, so it is no background.
    labelled = {path.stem for path in annotations}
    unlisted = tuple(Problem(UNLISTED, str(p)) for p in folder.images if p.stem not in labelled)
    return Source("voc", lazily(partial(_read, folder), splits), False, unlisted)


def open_file(path: Path, folder: Folder) -> Source:
    return Source("voc", lazily(partial(_read, folder), {"train": [path]}), declares_classes=False)
