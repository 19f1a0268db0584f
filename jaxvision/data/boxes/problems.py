"""The rules for labels that are not as they should be."""

import dataclasses
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from jaxvision.console import printable
from jaxvision.data.boxes import Dataset, Example, Problem
from jaxvision.data.io.folders import folded, stem_of
from jaxvision.errors import UserError

REVERSED = "reversed box (corners swapped)"

FLAT = "flat box (not trained on)"

PARTLY_OUTSIDE = "box partly outside its image (clipped for training)"

OUTSIDE = "box outside its image (not trained on)"

NO_IMAGE = "label file without an image (skipped)"

NO_LABELS = "image without a label file (background)"

UNLISTED = "image without a label file or a place in a list (skipped)"

NO_LIST = "label file in no list of a split (skipped)"

NO_BOX = "line, point or tag that gives no box (skipped)"

NO_FOLDER = "split whose folder is missing (left out)"

NO_SPLIT = "annotation file of no split (not trained on)"

ODD_SUBSET = "subset that is not called train, val or test (not trained on)"

ODD_SUBSET_TRAINED = "subset of unknown name, where none is called train (trained on)"

NOT_READ = "file of a split in which no labels were recognised (skipped)"

ALSO_IN_VAL = "training image that is also in val (not trained on)"

LOOKALIKE = "class names that differ only in case or punctuation (kept apart)"


def _in_order(sides: np.ndarray) -> np.ndarray:
    """`sides` is `[4, boxes]` here and below, since NumPy is slow along short rows."""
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


def unlabelled_images(images: list[str], labels: Iterable[str]) -> tuple[Problem, ...]:
    """labelImg writes no file for an image still to be labelled, so that is no background."""
    labelled = {folded(stem_of(path)) for path in labels}
    return tuple(Problem(UNLISTED, p) for p in images if folded(stem_of(p)) not in labelled)


def _lookalike_classes(classes: list[str]) -> list[Problem]:
    groups = defaultdict(list)
    for name in classes:
        letters = filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())
        groups["".join(letters) or name].append(name)
    return [Problem(LOOKALIKE, " / ".join(names)) for names in groups.values() if len(names) > 1]


def _with_distinct_ids(dataset: Dataset) -> list[Example]:
    """Images in different folders may share a name, but a results file must tell them apart."""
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


def summarize_problems(problems: Iterable[Problem]) -> dict[str, dict]:
    """For each kind of problem, how often it occurs and where first."""
    places = defaultdict(list)
    for kind, where in problems:
        places[kind].append(where)
    return {kind: {"count": len(at), "first": printable(at[0])} for kind, at in places.items()}
