"""What a data set holds, for `jaxvision inspect`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxvision.console import printable
from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.boxes.problems import ALSO_IN_VAL, summarize_problems
from jaxvision.data.boxes.splits import Splits
from jaxvision.data.hashes import copies_among
from jaxvision.data.identities import Face, People
from jaxvision.data.identities.splits import PeopleSplits
from jaxvision.data.io.images import image_size
from jaxvision.data.io.outputs import check_outputs, write_image
from jaxvision.data.letterbox import Letterbox
from jaxvision.data.splits import UNLISTED, BaseSplits, NoLabelsError, Problem, file_of
from jaxvision.errors import UserError
from jaxvision.plots.overlays import contact_sheet, draw_boxes

BAD_IMAGE = "missing or unusable image (stops training)"

COPY_IN = "training image with a copy or near-duplicate in {} (flatters its score)"

ALSO_IN_TEST = "training image that is also in test (flatters the test's score)"


def _try_each(readers: Iterable[Callable[[], Any]]) -> tuple[list, list[Problem]]:
    """Calls each reader of an image, and returns the results and a problem for each failure."""
    results, problems = [], []
    for read in readers:
        try:
            results.append(read())
        except UserError as error:
            problems.append(Problem(BAD_IMAGE, str(error)))
    return results, problems


def _leaks(splits: Splits, datasets: dict[str, Dataset]) -> Iterator[Problem]:
    """Finds the training images that are in val or test, as the same file or as a copy."""
    for name, kind in (("val", ALSO_IN_VAL), ("test", ALSO_IN_TEST)):
        # A val that is all of train is only a stand-in, and training holds out its own.
        if not {"train", name} <= datasets.keys() or (name == "val" and not splits.has_val()):
            continue
        train, held_out = datasets["train"], datasets[name]
        files, hashes = set(map(splits.identify, held_out)), splits.hashes(held_out)
        hashes = hashes[hashes["tolerance"] > 0]
        copies = copies_among(splits.hashes(train), hashes, hashes[:0])
        for example, is_copy in zip(train, copies, strict=True):
            if splits.identify(example) in files:
                yield Problem(kind, example.origin)
            elif is_copy:
                yield Problem(COPY_IN.format(name), example.origin)


def _count(dataset: Dataset) -> dict[str, int]:
    return {
        "images": len(dataset),
        "boxes": len(dataset.column("labels")),
        "background": sum(len(example.labels) == 0 for example in dataset),
        "difficult": int(dataset.column("difficult").sum()),
        "crowd": int(dataset.column("crowd").sum()),
    }


def _spread(values: np.ndarray | list[int]) -> dict[str, float]:
    quantiles = np.quantile(values, [0, 0.1, 0.5, 0.9, 1]).round(1).tolist()
    return dict(zip(("min", "10%", "median", "90%", "max"), quantiles, strict=True))


def _sizes(datasets: list[Dataset]) -> dict[str, dict[str, float]]:
    images = np.concatenate([dataset.image_sizes() for dataset in datasets])
    boxes = np.concatenate([dataset.column("boxes") for dataset in datasets])
    sizes = {
        "image width": images[:, 1],
        "image height": images[:, 0],
        "box width": boxes[:, 2] - boxes[:, 0],
        "box height": boxes[:, 3] - boxes[:, 1],
    }
    return {name: _spread(values) for name, values in sizes.items() if len(values)}


def _describe(splits: dict[str, Dataset], leaks: list[Problem]) -> dict[str, Any]:
    classes = list(dict.fromkeys(name for dataset in splits.values() for name in dataset.classes))
    counts = {
        split: Counter(dataset.classes[label] for label in dataset.column("labels").tolist())
        for split, dataset in splits.items()
    }
    # VOC's trainval only repeats train and val.
    distinct = [dataset for split, dataset in splits.items() if split != "trainval"]
    _, unusable = _try_each(example.checked_source for data in distinct for example in data)
    problems = [*(problem for data in distinct for problem in data.problems), *leaks, *unusable]
    return {
        "classes": classes,
        "splits": {split: _count(dataset) for split, dataset in splits.items()},
        "boxes_per_class": {name: {s: counts[s][name] for s in splits} for name in classes},
        "sizes": _sizes(distinct or list(splits.values())),
        "problems": summarize_problems(problems),
    }


def _thumbnail(example: Example, classes: list[str]) -> Image.Image:
    letterbox = Letterbox(example.size, (300, 400))
    image = letterbox.paint(example.checked_source())
    return draw_boxes(image, letterbox.to_canvas(example.boxes), example.labels, classes)


def _draw_sheet(path: Path, items: Sequence[Any], draw: Callable[[Any], Image.Image]) -> None:
    """Draws 16 of the items, without those whose image is unusable, which the report lists."""
    shown = np.unique(np.linspace(0, len(items) - 1, 16).astype(int))
    tiles, problems = _try_each(partial(draw, items[index]) for index in shown)
    if not tiles:
        raise UserError(problems[0].where)
    write_image(path, contact_sheet(tiles))


def _check_sheet(sheet: Path, splits: BaseSplits, parts: Iterable) -> None:
    """Refuses a sheet that would replace an image of the data, whether or not that is used."""
    used = (file_of(image) for part in parts for image in splits.images_of(part))
    unused = (where for kind, where in splits.problems if kind == UNLISTED)
    source = Path(splits.name).expanduser()  # Nothing that lies beside an archive is read with it.
    named = [source] if source.exists() and source.suffix.lower() != ".zip" else []
    check_outputs([sheet], [*named, *map(Path, filter(None, [*used, *unused]))])


def _inspect_boxes(splits: Splits, sheet: Path | None) -> dict[str, Any]:
    datasets: dict[str, Dataset] = {}
    for name in splits.names:
        # Such a split is among the source's problems.
        with suppress(*[NoLabelsError] if datasets else []):
            datasets[name] = splits.read(name)
    if sheet:
        _check_sheet(sheet, splits, datasets.values())
        first = datasets[splits.names[0]]
        _draw_sheet(sheet, first, partial(_thumbnail, classes=first.classes))
    return {"format": splits.format, **_describe(datasets, list(_leaks(splits, datasets)))}


def _count_people(people: People) -> dict[str, int]:
    return {
        "images": len(people),
        "boxes": 0,
        "people": len(people.groups),
        "with several": len(people.with_several_images().groups),
        "pairs": 0 if people.pairs is None else len(people.pairs),
        "trials": len(people.trials),
    }


def _portrait(face: Face) -> Image.Image:
    image = face.read(lambda source: Letterbox(image_size(source), (240, 240)).paint(source))
    frame, name = np.array([[0, 0, 239, 239]]), printable(face.person)[-40:]
    return draw_boxes(image, frame, np.zeros(1, int), [name])


def _inspect_people(source: PeopleSplits, sheet: Path | None) -> dict[str, Any]:
    splits = {name: source.read(name) for name in source.names}
    # LFW's ten folds repeat the images of its other lists.
    everyone = People(list({f.origin: f for part in splits.values() for f in part.faces}.values()))
    sizes, unusable = _try_each(partial(face.read, image_size) for face in everyone.faces)
    columns = {
        "image width": [width for _, width in sizes],
        "image height": [height for height, _ in sizes],
        "images a person": list(map(len, everyone.groups.values())),
    }
    if sheet:
        _check_sheet(sheet, source, splits.values())
        _draw_sheet(sheet, everyone.faces, _portrait)
    return {
        "format": "people",
        "classes": list(map(printable, everyone.groups)),
        "splits": {name: _count_people(people) for name, people in splits.items()},
        "sizes": {name: _spread(values) for name, values in columns.items() if values},
        "problems": summarize_problems([*source.problems, *unusable]),
    }


def _people_in(source: str) -> PeopleSplits | None:
    """Opens a source as people if two have several images, since any images would pass as such."""
    try:
        splits = PeopleSplits(source)
    except NoLabelsError:
        return None
    parts = map(splits.read, splits.names)
    return splits if any(len(p.with_several_images().groups) > 1 for p in parts) else None


def inspect_source(source: str, sheet: Path | None = None) -> dict[str, Any]:
    """Reports the counts, sizes and problems of boxes, or else people. `sheet` gets 16 images."""
    check_outputs([sheet] if sheet else [], [])
    try:
        splits = Splits(source)
    except NoLabelsError:
        if people := _people_in(source):
            return _inspect_people(people, sheet)
        raise
    return _inspect_boxes(splits, sheet)
