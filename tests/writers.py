"""Small data sets written in each label format."""

import json

from PIL import Image

from jaxvision.data.writers import yolo_rows


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def picture(path, width=100, height=100, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (width, height), (90, 120, 150)).save(path, **options)
    return path


def voc_xml(objects, width=100, height=100, extra=""):
    items = ""
    for name, box in objects:
        tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        items += f"<object><name>{name}</name><bndbox>{corners}</bndbox>{extra}</object>"
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>{size}{items}</annotation>"


def _named(dataset, example):
    names = [dataset.classes[label] for label in example.labels]
    return list(zip(names, example.boxes.tolist(), strict=True))


def _save_images(dataset, folder, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for example in dataset:
        Image.fromarray(example.image).save(folder / f"{prefix}{example.id}.png")


def as_voc(root, split, dataset):
    _save_images(dataset, root / "JPEGImages", split)
    for example in dataset:
        xml = voc_xml(_named(dataset, example), *example.size[::-1])
        write(root / f"Annotations/{split}{example.id}.xml", xml)
    write(root / f"ImageSets/Main/{split}.txt", "".join(f"{split}{e.id}\n" for e in dataset))


def as_coco(root, split, dataset):
    _save_images(dataset, root / f"{split}2017")
    images = [
        {"id": e.id, "file_name": f"{e.id}.png", "height": e.size[0], "width": e.size[1]}
        for e in dataset
    ]
    annotations = [
        {"image_id": e.id, "category_id": 10 * label + 3, "bbox": [x, y, u - x, v - y]}
        for e in dataset
        for label, (x, y, u, v) in zip(e.labels.tolist(), e.boxes.tolist(), strict=True)
    ]
    categories = [{"id": 10 * i + 3, "name": name} for i, name in enumerate(dataset.classes)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    write(root / f"annotations/instances_{split}2017.json", json.dumps(document))


def _write_yolo_labels(dataset, folder):
    for example in dataset:
        write(folder / f"{example.id}.txt", yolo_rows(example))


def as_ultralytics(root, split, dataset):
    _save_images(dataset, root / "images" / split)
    _write_yolo_labels(dataset, root / "labels" / split)
    names = "".join(f"  {i}: {name}\n" for i, name in enumerate(dataset.classes))
    paths = "path: C:\\sets\\mine\ntrain: images/train\nval: images/val\ntest:\n"
    write(root / "data.yaml", f"{paths}names:\n{names}")


def as_roboflow_yolo(root, split, dataset):
    split = {"val": "valid"}.get(split, split)
    _save_images(dataset, root / split / "images")
    _write_yolo_labels(dataset, root / split / "labels")
    write(
        root / "data.yaml",
        f"train: ../train/images\nval: ../valid/images\nnames: {dataset.classes}",
    )


def as_darknet(root, split, dataset):
    _save_images(dataset, root / f"obj_{split}_data")
    _write_yolo_labels(dataset, root / f"obj_{split}_data")
    write(root / "obj.names", "\n".join(dataset.classes))
    write(root / f"{split}.txt", "\n".join(f"data/obj_{split}_data/{e.id}.png" for e in dataset))


def as_cvat(root, split, dataset):
    subset, images = {"train": "Train", "val": "Validation"}[split], ""
    _save_images(dataset, root / "images" / subset)
    for e in dataset:
        box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}" occluded="0"></box>\n'
        boxes = "".join(box.format(name, *corners) for name, corners in _named(dataset, e))
        size = f'width="{e.size[1]}" height="{e.size[0]}"'
        images += f'<image name="{e.id}.png" subset="{subset}" {size}>\n{boxes}</image>\n'
    file = root / "annotations.xml"
    text = file.read_text() if file.exists() else "<annotations><meta/></annotations>"
    write(file, text.replace("</annotations>", f"{images}</annotations>"))


def _createml_entry(dataset, example):
    objects = []
    for name, (x, y, u, v) in _named(dataset, example):
        place = {"x": (x + u) / 2, "y": (y + v) / 2, "width": u - x, "height": v - y}
        objects.append({"label": name, "coordinates": place})
    return {"image": f"{example.id}.png", "annotations": objects}


def as_roboflow_createml(root, split, dataset):
    _save_images(dataset, root / split)
    entries = [_createml_entry(dataset, example) for example in dataset]
    write(root / split / "_annotations.createml.json", json.dumps(entries))


def as_csv(root, split, dataset):
    _save_images(dataset, root / split)
    lines = ["filename,class,xmin,ymin,xmax,ymax"]
    for example in dataset:
        rows = [",".join(map(str, [name, *box])) for name, box in _named(dataset, example)]
        lines += [f"{example.id}.png,{row}" for row in rows or [",,,,"]]
    write(root / f"{split}_labels.csv", "\n".join(lines))


def labelme_json(shapes, name="", **more):
    """Each shape is a label, a type and points, and then maybe a group."""
    keys = ("label", "shape_type", "points", "group_id")
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return json.dumps({"version": "5.5.0", "shapes": shapes, "imagePath": name, **more})


def as_labelme(root, split, dataset):
    _save_images(dataset, root / split)
    for e in dataset:
        shapes = [(name, "rectangle", [box[2:], box[:2]]) for name, box in _named(dataset, e)]
        write(root / split / f"{e.id}.json", labelme_json(shapes, f"{e.id}.png"))


def kitti_row(name, box):
    return f"{name} 0.00 0 -1.57 {' '.join(map(str, box))} 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"


def as_kitti(root, split, dataset):
    _save_images(dataset, root / split / "image_2")
    for e in dataset:
        rows = "".join(kitti_row(*entry) for entry in _named(dataset, e))
        write(root / split / f"label_2/{e.id}.txt", rows)
