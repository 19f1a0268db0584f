import dataclasses
import io
import json
from functools import cache

import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.data.boxes import problems
from jaxvision.data.io.tables import with_decimal_point
from jaxvision.data.splits import UNLISTED
from jaxvision.detection.scoring import write_results
from jaxvision.metrics import Found
from tests import writers
from tests.writers import picture, voc_xml, write

WRITERS = {
    writers.as_voc: "voc",
    writers.as_coco: "coco",
    writers.as_ultralytics: "yolo",
    writers.as_roboflow_yolo: "yolo",
    writers.as_darknet: "yolo",
    writers.as_cvat: "cvat",
    writers.as_roboflow_createml: "createml",
    writers.as_csv: "csv",
    writers.as_labelme: "labelme",
    writers.as_kitti: "kitti",
}


@cache
def scenes(split):
    """With their pixels kept, since drawing them takes longer than the tests do."""
    drawn = data.load("synthetic", split)[:8]
    return drawn.subset(dataclasses.replace(e, locate=cache(e.locate)) for e in drawn)


def assert_same(read, original):
    assert len(read) == len(original)
    for ours, theirs in zip(read, original, strict=True):
        np.testing.assert_array_equal(ours.image, theirs.image)
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1e-3)
        assert [read.classes[i] for i in ours.labels] == [
            original.classes[i] for i in theirs.labels
        ]


def as_saved_on_windows_and_zipped_on_a_mac(root, encoding):
    for path in [p for p in root.rglob("*.*") if p.suffix != ".png"]:
        path.write_text(path.read_text() + "\n", encoding, newline="\r\n")
        write(path.with_name(f"._{path.name}"), "\0\5")
        write(root / "__MACOSX" / path.name, "\0\5")


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("messy", [None, "utf-8-sig", "utf-16"])
def test_every_format_reads_back_the_same(tmp_path, writer, messy):
    for split in ("train", "val"):
        writer(tmp_path, split, scenes(split))
    if messy:
        as_saved_on_windows_and_zipped_on_a_mac(tmp_path, messy)
    splits = data.Splits(tmp_path)
    assert (splits.format, splits.names) == (WRITERS[writer], ["train", "val"])
    for split in splits.names:
        assert_same(data.load(tmp_path, split), scenes(split))


def test_a_coco_file_finds_its_images_and_keeps_its_category_ids(tmp_path):
    for split in ("train", "val"):
        writers.as_coco(tmp_path, split, scenes(split))
    dataset = data.load(tmp_path / "annotations/instances_val2017.json")
    assert_same(dataset, scenes("val"))
    assert dataset.category_ids == [3, 13, 23]


def test_tfds(build_tfds):
    from tensorflow_datasets import features

    def record(example):
        encoded = io.BytesIO()
        Image.fromarray(example.image).save(encoded, "png")
        boxes = example.boxes[:, [1, 0, 3, 2]] / np.tile(example.size, 2)
        pairs = zip(boxes, example.labels, strict=True)
        objects = [{"bbox": features.BBox(*box), "label": label} for box, label in pairs]
        return {"image": encoded.getvalue(), "objects": objects}

    original = data.load("synthetic", "val")[:20]
    assert any(len(example.labels) == 0 for example in original)
    item = {"bbox": features.BBoxFeature(), "label": features.ClassLabel(names=original.classes)}
    layout = {"image": features.Image(), "objects": features.Sequence(item)}
    source = build_tfds("streets", layout, {"validation": list(map(record, original))})
    assert_same(data.load(source, "val"), original)


def one_voc(folder, xml, width=100, height=100):
    picture(folder / "a.b c.JPG", width, height)
    write(folder / "a.b c.xml", xml)
    return data.load(folder)


def test_coco_category_ids_with_gaps_come_back_in_results(tmp_path):
    categories = [{"id": i, "name": name} for i, name in [(90, "fox"), (3, "cat"), (17, "dog")]]
    notes = [NOTE | {"category_id": 90.0, "iscrowd": 0.0}]  # As pandas writes whole numbers.
    picture(tmp_path / "a.jpg")
    write(tmp_path / "a.json", json.dumps(COCO | {"categories": categories, "annotations": notes}))
    dataset = data.load(tmp_path)
    assert (dataset.classes, dataset[0].labels.tolist()) == (["cat", "dog", "fox"], [2])
    found = Found(np.array([0]), dataset[0].boxes, dataset[0].labels, np.array([0.5]))
    write_results(tmp_path / "results", dataset, found)
    assert json.loads((tmp_path / "results").read_text()) == [
        {"image_id": 1, "category_id": 90, "bbox": [1, 2, 3, 4], "score": 0.5}
    ]


def test_voc_decimals_tag_order_and_difficult(tmp_path):
    corners = "<xmax>50</xmax><xmin>12.5</xmin><ymax>90</ymax><ymin>20</ymin>"
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    item = f"{part}<name>猫</name><difficult>1</difficult><bndbox>{corners}</bndbox>"
    dataset = one_voc(tmp_path, f"<annotation><object>{item}</object></annotation>")
    assert (dataset.classes, dataset[0].id) == (["猫"], "a.b c")
    assert (dataset[0].boxes.tolist(), dataset[0].difficult.tolist()) == (
        [[12.5, 20, 50, 90]],
        [True],
    )


def test_voc_size_of_zero_comes_from_the_image(tmp_path):
    example = one_voc(tmp_path, voc_xml([("cat", (20, 10, 60, 30))], 0, 0), 80, 40)[0]
    assert (example.boxes / np.tile(example.size[::-1], 2)).tolist() == [[0.25, 0.25, 0.75, 0.75]]
    (tmp_path / "a.b c.JPG").unlink()
    with pytest.raises(UserError, match=r"a\.b c\.xml: its image"):
        data.load(tmp_path)


def test_labels_made_on_another_size_are_refused(tmp_path):
    dataset = one_voc(tmp_path, voc_xml([("cat", (20, 10, 60, 30))], 200, 200))
    with pytest.raises(UserError, match=r"c\.xml: .* 200 x 200, but upright it is 100 x 100"):
        _ = dataset[0].image


def test_odd_boxes_are_kept_and_counted(tmp_path):
    boxes = [(50, 40, 10, 20), (5, 5, 5, 9), (90, 90, 120, 99), (150, 0, 160, 9), (1, 1, 101, 101)]
    dataset = one_voc(tmp_path, voc_xml([("cat", box) for box in boxes]))
    assert dataset[0].boxes.tolist() == [[10, 20, 50, 40], *map(list, boxes[1:])]
    kinds = [problems.REVERSED, problems.FLAT, problems.PARTLY_OUTSIDE, problems.OUTSIDE]
    assert [problem.kind for problem in dataset.problems] == kinds
    assert data.Canvases(dataset, (100, 100))[0].labels.tolist() == [0, -1, 0, -1, 0]


def test_names_that_look_the_same_are_one_class_and_near_twins_are_counted(tmp_path):
    names = ["caf\u00e9", "cafe\u0301", "red  car", "red\tcar", "Red car"]
    dataset = one_voc(tmp_path, voc_xml([(n, (i, 2, 30, 40)) for i, n in enumerate(names)]))
    assert dataset.classes == ["Red car", "café", "red car"]
    assert dataset.problems == [(problems.LOOKALIKE, "Red car / red car")]


def one_yolo(folder, rows, names="[cat, dog]", **options):
    picture(folder / "images/a.jpg", **options)
    write(folder / "labels/a.txt", rows)
    write(folder / "data.yaml", f"train: images\nnames: {names}")
    return data.load(folder, "train")


def test_yolo_boxes_polygons_and_rounding(tmp_path):
    rows = "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.5 0.1 0.3 0.4\n\n0 0.1 0.5 0.200001 0.2"
    boxes = one_yolo(tmp_path, rows)[0].boxes
    np.testing.assert_allclose(
        boxes, [[40, 40, 60, 60], [10, 10, 50, 40], [0, 40, 20, 60]], atol=1e-3
    )
    assert boxes.min() == 0


def test_yolo_follows_the_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    example = one_yolo(tmp_path, "0 0.5 0.25 0.5 0.1", width=60, height=20, exif=exif)[0]
    assert example.image.shape == (60, 20, 3)
    np.testing.assert_allclose(example.boxes, [[5, 12, 15, 18]])


def test_yolo_class_names_stay_text(tmp_path):
    assert one_yolo(tmp_path, "", names="[no, 010, null]").classes == ["no", "010", "null"]


@pytest.mark.parametrize(
    "text",
    [
        "file,x1,y1,x2,y2,label\na.jpg,1,2,8.0,9,cat\n",
        "Boxes\n\nLabel;Y Min;X Min;Y Max;X Max;File Name\n\ncat;2;1;9;8,0;images\\a.jpg\n;;;;;\n",
        "file;x1;y1;x2;y2;label\na.jpg;1,000;2,000;8,0;9;cat",
        "image\tclass\tx\ty\twidth\theight\nA.JPG\tcat\t1\t2\t7\t7",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    picture(tmp_path / "images/a.jpg")
    dataset = data.load(write(tmp_path / "boxes.csv", text), "train")
    assert (dataset.classes, dataset[0].boxes.tolist()) == (["cat"], [[1, 2, 8, 9]])


def test_csv_rows_of_one_image_come_together_from_anywhere(tmp_path):
    for name in ("a.jpg", "b.jpg", "c.jpg"):
        picture(tmp_path / name)
    write(
        tmp_path / "1.csv",
        HEADER + "b.jpg,1,2,8,9,dog\nc.jpg\na.jpg,2,3,8,9,cat\n./b.jpg,3,4,8,9,cat",
    )
    write(tmp_path / "2.csv", "label,x,y,w,h,image,difficult\nant,4,5,4,4,b.jpg,1")
    dataset = data.load(tmp_path)
    assert dataset.classes == ["ant", "cat", "dog"]
    assert [(e.id, e.labels.tolist(), e.difficult.tolist()) for e in dataset] == [
        ("b.jpg", [2, 1, 0], [False, False, True]),
        ("c.jpg", [], []),
        ("a.jpg", [1], [False]),
    ]
    assert dataset[0].boxes.tolist() == [[1, 2, 8, 9], [3, 4, 8, 9], [4, 5, 8, 9]]


def test_numbers_with_both_marks_or_a_typeset_minus():
    cells = ["1,148.25", "1.148,25", "\u22121,5", "1,2.5"]
    assert [with_decimal_point(cell, "") for cell in cells] == ["1148.25"] * 2 + ["-1.5", "1,2.5"]


HEADER, NAMES = "file,x1,y1,x2,y2,label\n", {"classes.txt": "cat"}
COCO = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "cat"}]}
NOTE = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}


def coco_file(**changes):
    return {"a.json": json.dumps(COCO | {"annotations": [NOTE, NOTE | changes]})}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "found no labels"),
        ({"a.xml": "<annotation>\n<object>"}, r"a\.xml: not valid XML: .* line 2"),
        ({"a.xml": voc_xml([("cat", (1, 2, "nan", 4))])}, r"a\.xml: object 1: <xmax> is 'nan'"),
        ({"a.xml": voc_xml([("cat", (0.1, 0.2, 0.5, 0.9))])}, "not fractions"),
        ({"a.txt": "0 .5 .5 .1 .1"}, "need a YAML file"),
        (NAMES | {"a.txt": "0 .5 .5 .1 .1\n1 .5 .5 .1 .1"}, r"a\.txt: line 2: class 1 is not"),
        (NAMES | {"a.txt": "0 .5 .5 .1"}, r"a\.txt: line 1: 4 values"),
        (NAMES | {"a.txt": "0 50 50 10 10"}, "line 1: the values are not fractions"),
        ({"d.yaml": "names: [cat\ntrain: ."}, r"d\.yaml: not valid YAML"),
        ({"d.yaml": "names: [cat]\ntrain: gone"}, "no folder or list 'gone'"),
        ({"a.csv": "a,b\n1,2"}, r"a\.csv: no header"),
        ({"a.csv": HEADER + "a.jpg,1,2,x,4,cat"}, r"a\.csv: line 2: x2 is 'x'"),
        ({"a.csv": HEADER + 'a.jpg,1,2,"1,250",4,cat'}, "line 2: '1,250' is ambiguous"),
        ({"a.csv": HEADER + "a.jpg,1,2,3,5,4,cat"}, "line 2: 7 values under 6 columns"),
        ({"a.csv": HEADER + "c.jpg,1,2,3,4,cat"}, r"line 2: its image c\.jpg is not"),
        ({"a.csv": "file;x1;y1;x2;y2;label\na.jpg;1,5;2;1.250;4;cat"}, "'1.250' is ambiguous"),
        ({"a.csv": HEADER + "a.jpg,,,,,cat"}, "line 2: x1 is missing"),
        ({"a.csv": HEADER + 'a.jpg,1,2,3,4,"cat\na.jpg,1,2,3,4,dog'}, "is a quote left open"),
        ({"a.csv": HEADER + "a.jpg,1,2,30,40,cat\nb.png,.1,.2,.3,.4,cat"}, "line 3: .* fractions"),
        ({"classes.txt": "cat\n\ndog", "a.txt": "1 .5 .5 .1 .1"}, r"classes\.txt: line 2 is empty"),
        (NAMES | {"a.txt": "0 .9 .5 .5 .1 .3"}, "line 1: 6 values"),
        ({"d.yaml": "names: [cat]\nnc: 2"}, "nc is '2', but there are 1 names"),
        ({"a.xml": "<annotations><track/></annotations>"}, 'export it as "CVAT for images"'),
        ({"a.csv": HEADER + "a\0.jpg,1,2,3,4,cat"}, "line 2: its image"),
        ({"a.xml": voc_xml([("cat", (1, 2, 3, 4)), (" ", (1, 2, 3, 4))])}, "object 2: its class"),
        (NAMES | {"a.txt": "0 .5 .5 .1 .1", "b.txt": "\n0 .5 x .1 .1"}, r"b\.txt: line 2: .* 'x'"),
        (coco_file() | {"b.json": json.dumps(COCO)[:-2]}, r"a\.json and .*b\.json both label"),
        ({"train.json": json.dumps(COCO)[:30]}, r"train\.json: .*truncated"),
        (coco_file(attributes={"rotation": "x"}), r"annotations\[1\]: the rotation is 'x'"),
        (coco_file(category_id=5), r"a\.json: annotations\[1\]: there is no category with id 5"),
        (coco_file(bbox=[1, 2]), r"a\.json: .*annotations\[1\]\.bbox"),
    ],
)
def test_bad_labels_get_one_line(tmp_path, files, message):
    picture(tmp_path / "a.jpg")
    picture(tmp_path / "b.png")
    for name, text in files.items():
        write(tmp_path / name, text)
    with pytest.raises(UserError, match=message) as caught:
        data.load(tmp_path, "train")
    assert "\n" not in str(caught.value)


def ids(dataset):
    return sorted(example.id for example in dataset)


def test_a_split_column_counts_in_every_file(tmp_path):
    for name in "ab":
        rows = [
            f"{picture(tmp_path / f'{name}{s}.jpg').name},1,2,8,9,cat,{s}"
            for s in ("train", "test")
        ]
        write(tmp_path / f"{name}.csv", "\n".join([HEADER.strip() + ",split", *rows]))
    assert ids(data.load(tmp_path, "train")) == ["atrain.jpg", "btrain.jpg"]


def test_a_missing_image_is_not_taken_from_another_split(tmp_path):
    for name in ("train/1", "train/2", "test/2"):
        write(tmp_path / f"{name}.xml", voc_xml([]))
        picture(tmp_path / f"{name}.jpg")
    (tmp_path / "train/2.jpg").unlink()
    with pytest.raises(UserError, match=r"train/2\.xml: its image"):
        _ = data.load(tmp_path, "train")[1].image


def test_a_class_folder_called_train_and_repeated_names(tmp_path):
    for name in ("bus", "train"):
        write(tmp_path / name / "1.xml", voc_xml([(name, (1, 2, 30, 40))]))
        picture(tmp_path / name / "1.jpg")
    picture(tmp_path / "bus/2.jpg")
    dataset = data.load(tmp_path)
    assert (dataset.classes, ids(dataset)) == (["bus", "train"], ["1", "1#2"])
    assert [problem.kind for problem in dataset.problems] == [UNLISTED]


def test_nested_and_missing_yolo_splits_and_poses(tmp_path):
    for name in ("a", "b", "c", "test/d"):
        picture(tmp_path / f"images/{name}.jpg")
        write(tmp_path / f"labels/{name}.txt", "0 .7 .7 .2 .2 .65 .65 .75 .75")
    common = "names: [cat]\nkpt_shape: [2, 2]\ntrain: images\nval: images\n"
    write(tmp_path / "data.yaml", common + "test: images/test")
    train, val = data.Splits(tmp_path).for_training()
    assert (len(val), sorted(ids(train) + ids(val))) == (1, ["a", "b", "c"])
    np.testing.assert_allclose(val[0].boxes, [[60, 60, 80, 80]])
    write(tmp_path / "data.yaml", common + "test: ../test/images")
    assert data.Splits(tmp_path).names == ["train", "val"]
    assert [problem.kind for problem in data.load(tmp_path).problems] == [problems.NO_FOLDER]


def test_a_fixed_share_is_held_out_and_a_broken_test_stops_nothing(tmp_path):
    writers.as_voc(tmp_path, "train", data.load("synthetic")[:30])
    write(tmp_path / "ImageSets/Main/test.txt", "broken")
    write(tmp_path / "Annotations/broken.xml", "<annotation>")
    train, val = ({e.id for e in part} for part in data.Splits(tmp_path).for_training())
    assert (len(train | val), train & val) == (30, set())
    assert 3 <= len(val) <= 4
    assert {e.id for e in data.Splits(tmp_path).for_evaluation("val", trained_on=True)[1]} == val


@pytest.mark.parametrize(
    ("source", "split", "images", "boxes", "classes"),
    [
        ("bccd", "train", 205, 2805, 3),
        ("bccd", "test", 72, 945, 3),
        ("raccoon", "train", 160, 173, 1),
        ("raccoon/test_labels.csv", "test", 40, 44, 1),
        ("wider_faces", None, 85, 1087, 1),
        ("coco_val50", "val", 50, 382, 80),
        ("coco_yolo24", "train", 16, 104, 80),
        ("coco_yolo24/config.yaml", "val", 8, 35, 80),
    ],
)
def test_real_sets_have_their_published_counts(real_data, source, split, images, boxes, classes):
    dataset = data.load(real_data / source, split)
    assert (len(dataset), len(dataset.column("labels")), len(dataset.classes)) == (
        images,
        boxes,
        classes,
    )
    assert all(example.image.shape == (*example.size, 3) for example in dataset[::4])
