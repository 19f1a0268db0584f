"""Opening labels in each format, people, landmarks, images and videos.

Labels stand beside pycocotools, torchvision's VOC parser, or the plain loop that one would write,
which checks nothing. Images stand beside torchvision. `python -m benchmarks.readers` opens labels
of COCO's size in every format, which takes some minutes.
"""

import contextlib
import csv
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from benchmarks import labels as generated
from benchmarks import subjects
from benchmarks.timing import Row, Timing, print_rows, time_calls, time_once
from jaxvision import data
from jaxvision.data.io.video import Video, VideoWriter

SHAPES = ((101, 707, 80), (4_999, 34_993, 80), (1_001, 1_001, 1), (21, 10_500, 1_000))
"""Images, boxes and classes."""
COCO_SIZE = (120_000, 860_000)
PICTURES = (("JPG", 640), ("PNG", 640), ("array", 640), ("JPG", 6_000), ("array", 6_000))

Boxes = list[np.ndarray]
"""For each image, rows of the class's number and `xyxy`."""


def with_pycocotools(path: Path) -> Boxes:
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(None):
        notes = COCO(path).imgToAnns.values()
    rows = ([(n["category_id"], *n["bbox"]) for n in objects] for objects in notes)
    return [np.array([(c, x, y, x + w, y + h) for c, x, y, w, h in objects]) for objects in rows]


def with_torchvision(folder: Path) -> Boxes:
    from torchvision.datasets import VOCDetection

    roots = (ElementTree.parse(path).getroot() for path in sorted(folder.glob("*.xml")))
    notes = (VOCDetection.parse_voc_xml(root)["annotation"]["object"] for root in roots)
    return [np.array([(o["name"], *o["bndbox"].values()) for o in each], float) for each in notes]


def plain_yolo(folder: Path) -> Boxes:
    def read(picture: Path) -> np.ndarray:
        label, centre, size = np.split(np.loadtxt(picture.with_suffix(".txt"), ndmin=2), [1, 3], 1)
        with Image.open(picture) as image:
            scale = image.size
        return np.hstack([label, (centre - size / 2) * scale, (centre + size / 2) * scale])

    return list(map(read, sorted(folder.glob("*.jpg"))))


def plain_csv(path: Path) -> Boxes:
    by_image, columns = defaultdict(list), ("class", "xmin", "ymin", "xmax", "ymax")
    with path.open() as file:
        for row in csv.DictReader(file):
            by_image[row["filename"]].append([float(row[column]) for column in columns])
    return list(map(np.array, by_image.values()))


def plain_cvat(path: Path) -> Boxes:
    images, keys = ElementTree.parse(path).getroot(), ("label", "xtl", "ytl", "xbr", "ybr")
    return [np.array([[float(box.get(key)) for key in keys] for box in image]) for image in images]


def plain_createml(path: Path) -> Boxes:
    def read(entry: dict) -> np.ndarray:
        Image.open(path.parent / entry["image"]).close()  # Only the image tells its size.
        rows = ((o["label"], *o["coordinates"].values()) for o in entry["annotations"])
        corners = [(c, x - w / 2, y - h / 2, x + w / 2, y + h / 2) for c, x, y, w, h in rows]
        return np.array(corners, float)

    return list(map(read, json.loads(path.read_text())))


FORMATS: dict[str, tuple[Callable, Callable, str]] = {
    "COCO": (generated.write_coco, with_pycocotools, "pycocotools"),
    "VOC": (generated.write_voc, with_torchvision, "torchvision"),
    "YOLO": (generated.write_yolo, plain_yolo, "`np.loadtxt`, Pillow"),
    "CSV": (generated.write_csv, plain_csv, "`csv.DictReader`"),
    "CVAT": (generated.write_cvat, plain_cvat, "`ElementTree`"),
    "Create ML": (generated.write_createml, plain_createml, "`json`, Pillow"),
}


def compare_labels(format: str, shape: tuple[int, int, int], folder: Path, quick: bool) -> Row:
    write, read, peer_name = FORMATS[format]
    labels = generated.generate(*shape)
    source, options = write(labels, folder), {"seconds": 0 if quick else 0.2, "calls": 1}
    ours, peer = time_calls(partial(data.load, source), **options), None
    numbers = np.array(ours.result.classes, int)[ours.result.column("labels")]
    found = np.column_stack([numbers, ours.result.column("boxes")])
    corners = labels.boxes.reshape(-1, 2, 2).cumsum(axis=1).reshape(-1, 4)
    np.testing.assert_allclose(found, np.column_stack([labels.classes, corners]), atol=0.02)
    if not quick:
        peer = time_calls(partial(read, source), **options)
        np.testing.assert_allclose(found, np.concatenate(peer.result), atol=0.02)
    size = "{:,} images, {:,} boxes, {:,} classes".format(*shape)
    return Row(f"`data.load`, {format}, {size}", ours, peer, peer_name)


def time_whole_process(format: str, folder: Path) -> Row:
    """For its peak memory. COCO's own format stands beside pycocotools."""
    labels = generated.generate(*COCO_SIZE)
    source, peer = FORMATS[format][0](labels, folder), None

    def run(code: str) -> Timing:
        timing = time_once([sys.executable, "-c", f"import sys\n{code}", source])
        np.testing.assert_allclose(float(timing.result.split()[-1]), labels.boxes[:, 0].sum(), 1e-6)
        return timing

    ours = run(
        "from jaxvision import data\nprint(data.load(sys.argv[1]).column('boxes')[:, 0].sum())"
    )
    if format == "COCO":
        peer = run(
            "from pycocotools.coco import COCO\n"
            "print(sum(note['bbox'][0] for note in COCO(sys.argv[1]).anns.values()))"
        )
    size = "{:,} images, {:,} boxes".format(*COCO_SIZE)
    return Row(f"`data.load`, {format}, {size}, whole process", ours, peer, "pycocotools")


def photograph(width: int, height: int) -> Image.Image:
    """Smooth colours under a little grain, which packs about as a photograph does."""
    rng = np.random.default_rng(0)
    colours = Image.fromarray(rng.integers(20, 235, (height // 40, width // 40, 3), np.uint8))
    grain = rng.integers(0, 12, (height, width, 1), np.uint8)
    return Image.fromarray(colours.resize((width, height), Image.Resampling.BILINEAR) + grain)


def peer_picture(source: Path | np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms.v2.functional import resize

    if isinstance(source, Path):
        pixels = decode_image(str(source), "RGB", apply_exif_orientation=True)
    else:
        pixels = torch.from_numpy(source).permute(2, 0, 1)
    return (resize(pixels, size) if size else pixels).permute(1, 2, 0).numpy()


def compare_pictures(kind: str, width: int, folder: Path, quick: bool) -> Iterator[Row]:
    picture, path = photograph(width, width * 2 // 3), folder / f"a.{kind}"
    if kind != "array":
        picture.save(path, quality=90)
    source = np.array(picture) if kind == "array" else path
    sizes = [(213, 320), (235, 352)] if width < 1_000 else [(213, 320)]
    for size in sizes if kind == "array" else [None, *sizes]:
        ours = time_calls(partial(data.read_image, source, size=size), seconds=0 if quick else 0.3)
        peer = None if quick else time_calls(partial(peer_picture, source, size))
        if peer:
            assert np.abs(ours.result.astype(np.int16) - peer.result).mean() < 2
        work = f"`read_image`, {width:,} x {picture.height:,} {kind}"
        yield Row(work + (f", to {size[1]} wide" if size else ""), ours, peer, "torchvision")


def plain_frames(path: Path) -> list[np.ndarray]:
    import cv2

    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    return frames


def compare_video(frames: int, folder: Path, quick: bool) -> Row:
    path, picture = folder / "a.mp4", np.asarray(photograph(640, 480))
    with VideoWriter(path, 25) as writer:
        for shift in range(frames):
            writer.write(np.roll(picture, shift, axis=1))
    options = {"seconds": 0, "calls": 1 if quick else 5}
    ours = time_calls(lambda: list(Video(path).frames()), **options)
    peer = time_calls(partial(plain_frames, path), **options)
    assert all(map(np.array_equal, ours.result, peer.result)) and len(ours.result) == frames
    return Row(f"`Video`, {frames} frames of 640 x 480", ours, peer, "OpenCV, which it calls")


def rows(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as root:
        folder = lambda: Path(tempfile.mkdtemp(dir=root))  # noqa: E731
        for format in FORMATS:
            for shape in [(5, 35, 3)] if quick else SHAPES:
                yield compare_labels(format, shape, folder(), quick)
        for compare in subjects.COMPARISONS:
            for count in (5,) if quick else (21, 1_001):
                yield compare(count, folder(), quick)
        for kind, width in PICTURES[:3] if quick else PICTURES:
            yield from compare_pictures(kind, width, folder(), quick)
        yield compare_video(2 if quick else 51, folder(), quick)
        if not quick:
            yield time_whole_process("COCO", folder())


def rows_of_coco_size(formats: list[str]) -> Iterator[Row]:
    for format in formats:
        with tempfile.TemporaryDirectory() as folder:
            yield time_whole_process(format, Path(folder))


if __name__ == "__main__":
    print_rows(rows_of_coco_size(sys.argv[1:] or list(FORMATS)))
