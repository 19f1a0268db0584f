"""The rows of `readers` for people and landmarks. Each has five images for each of `count`."""

import contextlib
import csv
import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.labels import HEIGHT, WIDTH, write_pictures
from benchmarks.timing import Row, Timing, time_calls
from jaxvision import data


def _time_both(ours: Callable, peer: Callable, quick: bool) -> tuple[Timing, Timing | None]:
    time = partial(time_calls, seconds=0 if quick else 0.2, calls=1)
    return time(ours), None if quick else time(peer)


def _write_people(count: int, folder: Path) -> list[Path]:
    paths = [folder / f"p{p:05}/p{p:05}_{i:04}.jpg" for p in range(count) for i in range(5)]
    write_pictures(paths)
    return paths


def _image_folder(folder: Path) -> object:
    from torchvision.datasets import ImageFolder

    return ImageFolder(folder)


def compare_folders(count: int, folder: Path, quick: bool) -> Row:
    paths = _write_people(count, folder)
    read = lambda: data.PeopleSplits(folder).read("train")  # noqa: E731
    ours, peer = _time_both(read, partial(_image_folder, folder), quick)
    assert [face.origin for face in ours.result.faces] == list(map(str, paths))
    assert not peer or ours.result.labels.tolist() == peer.result.targets
    return Row(f"`PeopleSplits`, {len(paths):,} images", ours, peer, "torchvision")


def compare_archive(count: int, folder: Path, quick: bool) -> Row:
    names = [f"{person:05}/{index}.jpg" for person in range(count) for index in range(5)]
    with zipfile.ZipFile(path := folder / "people.zip", "w") as archive:
        for name in names:
            archive.writestr(name, b"")

    def plain() -> list[str]:
        with zipfile.ZipFile(path) as archive:
            return [name.rpartition("/")[0] for name in sorted(archive.namelist())]

    ours, peer = _time_both(lambda: data.PeopleSplits(path).read("train"), plain, quick)
    assert [face.person for face in ours.result.faces] == (peer.result if peer else plain())
    return Row(f"`PeopleSplits`, a zip of {len(names):,} images", ours, peer, "`zipfile` alone")


def compare_pairs(count: int, folder: Path, quick: bool) -> Row:
    """The baseline lists the images, and makes each pair's paths from its row."""
    _write_people(count, folder)
    rows = (f"p{p:05}\t1\t2\np{p:05}\t3\tp{(p + 1) % count:05}\t4\n" for p in range(count))
    (folder / "pairs.txt").write_text("".join(rows))

    def plain() -> list[list[str]]:
        places = {path.name: str(path) for path in folder.glob("*/*.jpg")}
        rows = map(str.split, (folder / "pairs.txt").read_text().splitlines())
        ends = ((row[:2], row[2:] if len(row) == 4 else row[::2]) for row in rows)
        return [[places[f"{name}_{int(i):04}.jpg"] for name, i in pair] for pair in ends]

    ours, peer = _time_both(lambda: data.PeopleSplits(folder).read("test"), plain, quick)
    found = [[ours.result.faces[index].origin for index in pair] for pair in ours.result.pairs]
    assert found == (peer.result if peer else plain())
    return Row(f"`PeopleSplits`, {2 * count:,} LFW pairs", ours, peer, "`Path.glob`, a loop")


def _write_points(count: int, points: int, folder: Path) -> tuple[list[str], np.ndarray]:
    names = [f"{index:06}.jpg" for index in range(5 * count)]
    write_pictures([folder / name for name in names])
    return names, np.random.default_rng(0).integers(50, 400, (len(names), points, 2))


def compare_point_table(count: int, folder: Path, quick: bool) -> Row:
    names, points = _write_points(count, 5, folder)
    columns = [f"{axis}{point}" for point in range(5) for axis in "xy"]
    with (path := folder / "points.csv").open("w", newline="") as file:
        rows = ([name, *own.ravel()] for name, own in zip(names, points, strict=True))
        csv.writer(file).writerows([["image", *columns], *rows])

    def read_row(row: dict) -> np.ndarray:
        Image.open(folder / row["image"]).close()  # Only the image tells its size.
        return np.reshape([float(row[column]) for column in columns], (-1, 2))

    def plain() -> list[np.ndarray]:
        with path.open() as file:
            return list(map(read_row, csv.DictReader(file)))

    ours, peer = _time_both(lambda: data.SubjectSplits(path).read("train"), plain, quick)
    np.testing.assert_array_equal(ours.result.points(), peer.result if peer else points)
    work = f"`SubjectSplits`, CSV, {len(names):,} images"
    return Row(work, ours, peer, "`csv.DictReader`, Pillow")


def _with_pycocotools(path: Path) -> list[np.ndarray]:
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(None):
        return [np.reshape(note["keypoints"], (-1, 3))[:, :2] for note in COCO(path).anns.values()]


def compare_keypoints(count: int, folder: Path, quick: bool) -> Row:
    """Four people an image, each with an outline, as in COCO."""
    names, points = _write_points(count, 4 * 17, folder)
    triples = np.insert(points, 2, 2, axis=2).reshape(-1, 17 * 3).tolist()
    size, outline = {"height": HEIGHT, "width": WIDTH}, [np.linspace(9, 99, 60).round(2).tolist()]
    shared = {"category_id": 1, "bbox": [50, 50, 350, 350], "segmentation": outline}
    document = {
        "images": [{"id": id, "file_name": name, **size} for id, name in enumerate(names)],
        "annotations": [
            {"id": id, "image_id": id // 4, "keypoints": own, **shared}
            for id, own in enumerate(triples)
        ],
        "categories": [{"id": 1, "keypoints": list(map(str, range(17)))}],
    }
    (path := folder / "keypoints.json").write_text(json.dumps(document))
    read = lambda: data.SubjectSplits(path).read("train")  # noqa: E731
    ours, peer = _time_both(read, partial(_with_pycocotools, path), quick)
    found = [subject.points + subject.window[:2] for subject in ours.result]
    np.testing.assert_array_equal(found, peer.result if peer else points.reshape(-1, 17, 2))
    work = f"`SubjectSplits`, COCO keypoints, {len(triples):,} people"
    return Row(work, ours, peer, "pycocotools")


COMPARISONS = (
    compare_folders,
    compare_archive,
    compare_pairs,
    compare_point_table,
    compare_keypoints,
)
