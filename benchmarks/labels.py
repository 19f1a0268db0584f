"""Generated labels with COCO's proportions, and their files in each format."""

from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from PIL import Image

HEIGHT, WIDTH, CLASSES = 480, 640, 80


class Labels(NamedTuple):
    images: int
    image: np.ndarray
    """Of each box, in rising order."""
    boxes: np.ndarray
    """`xywh`, to two decimals."""
    classes: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"{label:02}" for label in range(max(CLASSES, self.classes.max() + 1))]

    def of_each_image(self) -> list[list[tuple[int, list[float]]]]:
        objects = list(zip(self.classes.tolist(), self.boxes.tolist(), strict=True))
        ends = np.searchsorted(self.image, np.arange(self.images + 1)).tolist()
        return [objects[part] for part in map(slice, ends, ends[1:])]


def random_boxes(rng: np.random.Generator, count: int) -> np.ndarray:
    sizes = np.exp(
        rng.uniform(np.log(8), np.log(300), (count, 1)) + rng.uniform(0, 0.4, (count, 2))
    )
    return np.hstack([rng.random((count, 2)) * ((WIDTH, HEIGHT) - sizes), sizes]).round(2)


def generate(images: int, boxes: int, classes: int = CLASSES) -> Labels:
    rng = np.random.default_rng(0)
    image = np.sort(np.concatenate([np.arange(images), rng.integers(images, size=boxes - images)]))
    return Labels(images, image, random_boxes(rng, boxes), rng.integers(classes, size=boxes))


def write_coco(labels: Labels, folder: Path) -> Path:
    """Each box has an outline of 30 points, so that the file is as large as the real one."""
    outline = np.random.default_rng(0).uniform(100, 480, (1, 60)).round(2).tolist()
    shared = {"segmentation": msgspec.Raw(msgspec.json.encode(outline)), "iscrowd": 0}
    rows = enumerate(zip(*(column.tolist() for column in labels[1:]), strict=True), start=1)
    size = {"height": HEIGHT, "width": WIDTH}
    document = {
        "info": {},
        "images": [{"id": i, "file_name": f"{i:06}.jpg", **size} for i in range(labels.images)],
        "annotations": [
            {**shared, "id": id, "image_id": i, "bbox": b, "area": b[2] * b[3], "category_id": c}
            for id, (i, b, c) in rows
        ],
        "categories": [{"id": label, "name": name} for label, name in enumerate(labels.names)],
    }
    (folder / "instances.json").write_bytes(msgspec.json.encode(document))
    return folder / "instances.json"


def write_pictures(paths: list[Path]) -> None:
    for folder in {path.parent for path in paths}:
        folder.mkdir(exist_ok=True)
    Image.new("L", (WIDTH, HEIGHT)).save(paths[0], optimize=True)
    content = paths[0].read_bytes()
    for path in paths[1:]:
        path.write_bytes(content)


def write_voc(labels: Labels, folder: Path) -> Path:
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    for index, objects in enumerate(labels.of_each_image()):
        items = "".join(
            f"<object><name>{label:02}</name><difficult>0</difficult><bndbox><xmin>{x}</xmin>"
            f"<ymin>{y}</ymin><xmax>{x + w:.2f}</xmax><ymax>{y + h:.2f}</ymax></bndbox></object>"
            for label, (x, y, w, h) in objects
        )
        (folder / f"{index:06}.xml").write_text(f"<annotation>{size}{items}</annotation>")
    return folder


def write_yolo(labels: Labels, folder: Path) -> Path:
    write_pictures([folder / f"{index:06}.jpg" for index in range(labels.images)])
    (folder / "classes.txt").write_text("\n".join(labels.names))
    for index, objects in enumerate(labels.of_each_image()):
        rows = (
            f"{label} {(x + w / 2) / WIDTH:.6f} {(y + h / 2) / HEIGHT:.6f} "
            f"{w / WIDTH:.6f} {h / HEIGHT:.6f}\n"
            for label, (x, y, w, h) in objects
        )
        (folder / f"{index:06}.txt").write_text("".join(rows))
    return folder


def write_csv(labels: Labels, folder: Path) -> Path:
    rows = (
        f"{index:06}.jpg,{WIDTH},{HEIGHT},{label:02},{x},{y},{x + w:.2f},{y + h:.2f}\n"
        for index, objects in enumerate(labels.of_each_image())
        for label, (x, y, w, h) in objects
    )
    header = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    (folder / "boxes.csv").write_text(header + "".join(rows))
    return folder / "boxes.csv"


def write_cvat(labels: Labels, folder: Path) -> Path:
    images = (
        f'<image name="{index:06}.jpg" width="{WIDTH}" height="{HEIGHT}">'
        + "".join(
            f'<box label="{label:02}" xtl="{x}" ytl="{y}" xbr="{x + w:.2f}" ybr="{y + h:.2f}"/>'
            for label, (x, y, w, h) in objects
        )
        + "</image>"
        for index, objects in enumerate(labels.of_each_image())
    )
    (folder / "annotations.xml").write_text(f"<annotations>{''.join(images)}</annotations>")
    return folder / "annotations.xml"


def write_createml(labels: Labels, folder: Path) -> Path:
    def item(label: int, x: float, y: float, w: float, h: float) -> dict:
        place = {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h}
        return {"label": f"{label:02}", "coordinates": place}

    write_pictures([folder / f"{index:06}.jpg" for index in range(labels.images)])
    entries = [
        {"image": f"{index:06}.jpg", "annotations": [item(label, *box) for label, box in objects]}
        for index, objects in enumerate(labels.of_each_image())
    ]
    (folder / "boxes.json").write_bytes(msgspec.json.encode(entries))
    return folder / "boxes.json"
