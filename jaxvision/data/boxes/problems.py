"""The rules for labels that are not as they should be."""

import dataclasses
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision.console import printable
from jaxvision.data.boxes import Dataset, Example, areas_of
from jaxvision.data.io.folders import folded
from jaxvision.data.splits import Problem, Source
from jaxvision.errors import UserError

REVERSED = "reversed box (corners swapped)"
FLAT = "flat box (not trained on)"
PARTLY_OUTSIDE = "box partly outside its image (clipped for training)"
OUTSIDE = "box outside its image (not trained on)"
NO_IMAGE = "label file without an image (skipped)"
NO_LABELS = "image without a label file (background)"
NO_LIST = "label file in no list of a split (skipped)"
NO_BOX = "line, point or tag that gives no box (skipped)"
NO_FOLDER = "split whose folder is missing (left out)"
NO_SPLIT = "annotation file of no split (not trained on)"
ODD_SUBSET_TRAINED = "subset of unknown name, where none is called train (trained on)"
NOT_READ = "file of a split in which no labels were recognised (skipped)"
UNUSED_LABELS = "label file of another format, or of no image in a split (not read)"
REPEATED = "labels that another file gives too (read once)"
ALSO_IN_VAL = "training image that is also in val (not trained on)"
LOOKALIKE = "class names that differ only in case or punctuation (kept apart)"
TURNED = "image with an EXIF rotation and no stated size (boxes taken as on the upright image)"


def _in_order(sides: np.ndarray) -> np.ndarray:
    """Swaps reversed corners. `sides` is `[4, boxes]`, since NumPy is slow along short rows."""
    return np.concatenate([pick(sides[:2], sides[2:]) for pick in (np.minimum, np.maximum)])


def _refuse_nonsense(dataset: Dataset, sides: np.ndarray, image: np.ndarray) -> None:
    reach = np.abs(sides).max(axis=0)
    if (broken := ~(reach < 1e9)).any():
        origin, box = dataset[image[broken.argmax()]].origin, sides[:, broken.argmax()]
        raise UserError(f"{origin}: the box {box.tolist()} is not in pixels")
    if not (small := reach <= 1.01).any():
        return
    # A stray click in the corner has whole numbers, and an image's other boxes give it away.
    suspects = np.setdiff1d(image[small][(sides[:, small] % 1).any(axis=0)], image[~small])
    for example in (dataset[index] for index in suspects):
        if min(example.size) > 16:
            raise UserError(
                f"{example.origin}: every box lies within one pixel; "
                "this format takes pixels, not fractions of the image"
            )


def _lookalike_classes(classes: list[str]) -> list[Problem]:
    groups = defaultdict(list)
    for name in classes:
        letters = filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())
        groups["".join(letters) or name].append(name)
    return [Problem(LOOKALIKE, " / ".join(names)) for names in groups.values() if len(names) > 1]


def _with_distinct_ids(dataset: Dataset) -> list[Example]:
    """Numbers repeated ids, since a results file must tell images of one name apart."""
    ids = [example.id for example in dataset]
    if len(set(ids)) == len(ids) and "".join(map(str, ids)).isprintable():
        return list(dataset)
    seen, examples = Counter[int | str](), []
    for example in dataset:
        id = printable(example.id) if isinstance(example.id, str) else example.id
        seen[id] += 1
        id = f"{id}#{seen[id]}" if seen[id] > 1 else id
        examples.append(example if id == example.id else dataclasses.replace(example, id=id))
    return examples


def apply_label_rules(dataset: Dataset) -> Dataset:
    """Puts reversed corners in order and notes every odd box. No box is removed."""
    written, image = dataset.column("boxes").T.copy(), dataset.image_of_each_object()
    _refuse_nonsense(dataset, written, image)
    sides, limit = _in_order(written), dataset.image_sizes().T[::-1].take(image, axis=1)
    low, high = sides[:2], sides[2:]
    outside = ((high < 0) | (low > limit)).any(axis=0)
    # One pixel over the edge is only VOC's habit of counting from 1.
    faults = {
        REVERSED: (sides != written).any(axis=0),
        FLAT: (high == low).any(axis=0),
        PARTLY_OUTSIDE: ((low < -1) | (high > limit + 1)).any(axis=0) & ~outside,
        OUTSIDE: outside,
    }
    found = [Problem(kind, dataset[i].origin) for kind in faults for i in image[faults[kind]]]
    found += _lookalike_classes(dataset.classes)
    examples = _with_distinct_ids(dataset)
    for index in set(image[faults[REVERSED]].tolist()):
        example = examples[index]
        examples[index] = dataclasses.replace(example, boxes=_in_order(example.boxes.T).T.copy())
    known = set(dataset.problems)  # Data in memory may have been through these rules before.
    problems = [*dataset.problems, *(problem for problem in found if problem not in known)]
    return dataclasses.replace(dataset, examples=examples, problems=problems)


def _are_among(boxes: np.ndarray, others: np.ndarray, pixels: float) -> np.ndarray:
    return (abs(boxes[:, None] - others) <= pixels).all(axis=-1).any(axis=-1)


def _objects(example: Example) -> list:
    return sorted(zip(example.labels.tolist(), example.boxes.round(2).tolist(), strict=True))


def _joined(first: Example, second: Example) -> Example:
    """Joins two files' objects on one image, if each file has classes and boxes of its own."""
    if set(first.labels) & set(second.labels) or _are_among(first.boxes, second.boxes, 0.5).any():
        raise UserError(
            f"{first.origin} and {second.origin} label one image differently; "
            "name the file to use, or move the other out of the folder"
        )
    fields = ("boxes", "labels", "difficult", "crowd", "areas")
    joined: Any = {f: np.concatenate([getattr(first, f), getattr(second, f)]) for f in fields}
    return dataclasses.replace(first, **joined)


def one_example_an_image(dataset: Dataset, images: list[Hashable]) -> Dataset:
    """Merges the examples of each image, or refuses them. `images` identifies each one's."""
    if len(set(images)) == len(images):
        return dataset
    merged, repeats = dict[Hashable, Example](), []
    for image, example in zip(images, dataset, strict=True):
        if (first := merged.setdefault(image, example)) is example:
            continue
        if _objects(first) == _objects(example):
            repeats.append(Problem(REPEATED, example.origin))
        else:
            merged[image] = _joined(first, example)
    return dataclasses.replace(dataset, examples=list(merged.values())).with_problems(repeats)


def _by_image_name(source: Source) -> dict[tuple, Example]:
    """Indexes the examples that have objects by their image's name and size, if that is unique."""
    found = defaultdict[tuple, dict](dict)
    for read in source.splits.values():
        with suppress(UserError):
            for example in read():
                if isinstance(file := example.locate(), Path):
                    found[folded(file.stem), example.size][file] = example
    alone = {key: own.popitem()[1] for key, own in found.items() if len(own) == 1}
    return {key: example for key, example in alone.items() if len(example.labels)}


def _has_all_of(example: Example, other: Example) -> bool:
    """Tells whether `example` has the other's boxes. Converters clip, and drop flagged ones."""
    own, wanted = (_in_order(e.boxes.clip(0, e.size[::-1] * 2).T).T for e in (example, other))
    is_optional = other.difficult | other.crowd | (areas_of(wanted) == 0)
    return bool((_are_among(wanted, own, 2) | is_optional).all())  # Some round, or count from 1.


def refuse_disagreement(source: Source, rival: Source) -> None:
    """Refuses a folder with labels in two formats that give one image different boxes."""
    theirs = _by_image_name(rival)
    for key, example in _by_image_name(source).items() if theirs else ():
        other = theirs.get(key)
        if other and not (_has_all_of(example, other) and _has_all_of(other, example)):
            raise UserError(
                f"{example.origin} and {other.origin} label one image differently; "
                "name the annotation file to use, or move the other labels out of the folder"
            )


def summarize_problems(problems: Iterable[Problem]) -> dict[str, dict]:
    """Counts each kind of problem, and says where it first occurs."""
    places = defaultdict(list)
    for kind, where in problems:
        places[kind].append(where)
    return {kind: {"count": len(at), "first": printable(at[0])} for kind, at in places.items()}
