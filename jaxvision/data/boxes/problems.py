"""The rules for labels that are not as they should be."""

import dataclasses
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from itertools import chain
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
ODD_SUBSET_TRAINED = "subset of unknown name, where none is called train (trained on)"
NOT_READ = "file of a split in which no labels were recognised (skipped)"
UNUSED_LABELS = "label file of another format, or of no image in a split (not read)"
REPEATED = "labels that another file gives too (read once)"
JOINED = "labels of other classes, for an image that another file labels too (joined)"
DOUBLED = "box that its image has twice, with the same class (both kept)"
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


def _are_doubled(sides: np.ndarray, image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Tells which objects repeat an earlier one exactly."""
    rows = np.vstack([sides, image, labels])
    # Sorting by one mixed key puts equal objects side by side, and is quicker than sorting by six.
    order = (np.sqrt([2, 3, 5, 7, 11e8, 13])[:, None] * rows).sum(axis=0).argsort()
    is_doubled, rows = np.zeros(len(image), bool), rows[:, order]
    is_doubled[order[1:]] = (rows[:, 1:] == rows[:, :-1]).all(axis=0)
    return is_doubled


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
        DOUBLED: _are_doubled(sides, image, dataset.column("labels")),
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


def _are_among(boxes: np.ndarray, others: np.ndarray, pixels: float | np.ndarray) -> np.ndarray:
    return (abs(boxes[:, None] - others) <= pixels).all(axis=-1).any(axis=-1)


def _objects(example: Example) -> list:
    return sorted(zip(example.labels.tolist(), example.boxes.round(2).tolist(), strict=True))


def _share_an_object(first: Example, second: Example) -> bool:
    """Tells whether two boxes nearly coincide, as when a class was renamed and a side nudged."""
    tolerance = 0.5 + 0.1 * np.tile(abs(second.boxes[:, 2:] - second.boxes[:, :2]), 2)
    return bool(_are_among(first.boxes, second.boxes, tolerance).any())


def _joined(first: Example, second: Example) -> Example:
    """Joins two files' objects on one image, if each file has classes and boxes of its own."""
    own, other = set(first.labels), set(second.labels)
    if not (own and other) or own & other or _share_an_object(first, second):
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
            repeats.append(Problem(JOINED, example.origin))
    return dataclasses.replace(dataset, examples=list(merged.values())).with_problems(repeats)


def _by_image_name(source: Source, without: Collection[str] = ()) -> dict[tuple, list[Example]]:
    """Indexes the examples that have objects by their image's name and size.

    `without` has the full paths of label files to leave out.
    """
    found = defaultdict[tuple, dict](dict)
    for read in source.splits.values():
        with suppress(UserError):
            for example in (e for e in read() if os.path.abspath(e.origin) not in without):  # noqa: PTH100
                if isinstance(file := example.locate(), Path):
                    found[folded(file.stem), example.size][file] = example
    named = {key: list(own.values()) for key, own in found.items()}
    return {key: own for key, own in named.items() if any(len(e.labels) for e in own)}


def _has_all_of(example: Example, other: Example) -> bool:
    """Tells whether `example` has the other's boxes. Converters clip, and drop flagged ones."""
    own, wanted = (_in_order(e.boxes.clip(0, e.size[::-1] * 2).T).T for e in (example, other))
    is_optional = other.difficult | other.crowd | (areas_of(wanted) == 0)
    return bool((_are_among(wanted, own, 2) | is_optional).all())  # Some round, or count from 1.


def refuse_disagreement(source: Source, rival: Source, *, may_be_smaller: bool) -> None:
    """Refuses a folder with two sets of labels that give one image different boxes.

    Unless `may_be_smaller`, it also refuses a source that leaves out more labelled images than it
    has, as an old export beside the real data does.
    """
    ours, advice = _by_image_name(source), "or move the other labels out of the folder"
    used = {os.path.abspath(e.origin) for own in ours.values() for e in own}  # noqa: PTH100
    theirs = _by_image_name(rival, without=used)
    for key in (key for key in ours if len(ours[key]) == len(theirs.get(key, ())) == 1):
        [example], [other] = ours[key], theirs[key]
        if not (_has_all_of(example, other) and _has_all_of(other, example)):
            raise UserError(
                f"{example.origin} and {other.origin} label one image differently; "
                f"name the annotation file to use, {advice}"
            )
    own = list(chain.from_iterable(ours.values()))
    lost = [example for key in theirs if key not in ours for example in theirs[key]]
    if 0 < len(own) < len(lost) and not may_be_smaller:
        raise UserError(
            f"{own[0].origin} and {lost[0].origin} belong to two data sets, of {len(own):,} and "
            f"{len(lost):,} other images; name the folder or file to use, {advice}"
        )


def summarize_problems(problems: Iterable[Problem]) -> dict[str, dict]:
    """Counts each kind of problem, and says where it first occurs."""
    places = defaultdict(list)
    for kind, where in problems:
        places[kind].append(where)
    return {kind: {"count": len(at), "first": printable(at[0])} for kind, at in places.items()}
