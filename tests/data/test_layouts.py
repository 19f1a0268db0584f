"""The folders that labelling tools and downloads produce, as their own manuals describe them."""

import json
import os

import numpy as np
import pytest

from jaxvision import UserError, data
from jaxvision.data.boxes import problems
from jaxvision.data.io.folders import Folder
from jaxvision.data.io.text import read_bytes
from jaxvision.data.splits import ODD_SUBSET
from tests.writers import picture, voc_xml, write

PICTURE = object()
ROW, NAMES = "1 0.3 0.4 0.4 0.4\n", "cat\ndog\n"
XML = voc_xml([("dog", (10, 20, 50, 60))])
OTHER_ROW, OTHER_XML = "0 .5 .5 .1 .1", voc_xml([("cat", (1, 2, 3, 4))])
CSV = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,100,dog,10,20,50,60\n"
BOX = '<box label="dog" xtl="10.00" ytl="20.00" xbr="50.00" ybr="60.00"/>'
PLACE = {"x": 30, "y": 40, "width": 40, "height": 40}


def createml(name):
    return json.dumps([{"image": name, "annotations": [{"label": "dog", "coordinates": PLACE}]}])


def coco(name="a.jpg", categories=((1, "cat"), (2, "dog"))):
    images = [{"id": 0, "file_name": name, "width": 100, "height": 100}]
    notes = [{"id": 0, "image_id": 0, "category_id": 2, "bbox": [10, 20, 40, 40]}]
    categories = [{"id": id, "name": name} for id, name in categories]
    return json.dumps({"categories": categories, "images": images, "annotations": notes})


def cvat(shapes):
    image = f'<image id="0" name="a.jpg" width="100" height="100">{shapes}</image>'
    return f'<?xml version="1.0"?>\n<annotations><version>1.1</version>{image}</annotations>'


def each(splits, files):
    """The files once for each split, whose name stands for `@`."""
    return {
        name.replace("@", split): text if text is PICTURE else text.replace("@", split)
        for split in splits.split()
        for name, text in files.items()
    }


def roboflow(files):
    notes = {"README.dataset.txt": "# Dogs > 2024", "README.roboflow.txt": "Exported on 1 May"}
    return notes | each("train valid test", files)


# In each, every split has one image, with one dog at the same place.
ONE_SPLIT = {
    "labelImg VOC": {"my.photo 1.JPG": PICTURE, "my.photo 1.XML": XML},
    "labelImg VOC, saved elsewhere": {"photos/猫.jpeg": PICTURE, "saved/猫.xml": XML},
    "labelImg YOLO": {"a.jpg": PICTURE, "a.txt": ROW, "classes.txt": NAMES},
    "labelImg YOLO, saved elsewhere": {"photos/a.jpg": PICTURE, "classes.txt": NAMES}
    | {"saved/a.txt": ROW, "saved/classes.txt": NAMES},
    "YOLO beside another tool's JSON": {"a.jpg": PICTURE, "a.txt": ROW, "classes.txt": NAMES}
    | {"tasks.json": '[{"id": 1, "annotations": [{"result": []}]}]'},
    "classes that are digits": {"a.jpg": PICTURE, "a.txt": "5" + ROW[1:]}
    | {"classes.txt": "0\n1\n2\n3\n4\ndog"},
    "labelImg Create ML": {"test 1.jpg": PICTURE, "test 1.json": createml("test 1.jpg")},
    "makesense": {"images/a.jpg": PICTURE, "labels_my-project_2024-05-01/a.txt": ROW}
    | {"labels.txt": NAMES},
    "Apple's Create ML": {"a.jpg": PICTURE}
    | {"b.json": createml("a.jpg").replace('"image"', '"imagefilename"').replace("ns", "n")},
    "Open Images": {"0a1f.jpg": PICTURE}
    | {"b.csv": "ImageID,Source,LabelName,XMin,XMax,YMin,YMax\n0a1f,xclick,dog,0.1,0.5,0.2,0.6"},
    "CVAT for images": {"images/a.jpg": PICTURE, "annotations.xml": cvat(BOX)},
    "CVAT VOC": {"JPEGImages/day 1/a.PNG": PICTURE, "Annotations/day 1/a.xml": XML}
    | {"ImageSets/Main/default.txt": "day 1/a\n", "ImageSets/Main/dog_default.txt": "a  1\n"}
    | {"ImageSets/Action/default.txt": "a\n", "labelmap.txt": "background:::\ndog:::\n"},
    "CVAT COCO": {"images/default/a.jpg": PICTURE, "annotations/instances_default.json": coco()},
    "CVAT YOLO": {"obj_train_data/a.jpg": PICTURE, "obj_train_data/a.txt": ROW, "obj.names": NAMES}
    | {"obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/"}
    | {"train.txt": "data/obj_train_data/a.jpg"},
    "CVAT Ultralytics with tracks": {"images/train/a.jpg": PICTURE}
    | {"labels/train/a.txt": ROW.replace("\n", " 17\n"), "train.txt": "data/images/train/a.jpg"}
    | {"data.yaml": "names:\n  0: cat\n  1: dog\npath: .\ntrain: train.txt"},
    "YAML with a names file": {"images/a.jpg": PICTURE, "labels/a.txt": ROW, "dogs.names": NAMES}
    | {"data.yaml": "nc: 2\ntrain: images\nnames: data/dogs.names"},
    "YOLO from Windows and a Mac": {"images/CAFE\u0301.JPG": PICTURE, "names.txt": NAMES}
    | {"labels/caf\u00e9.TXT": ROW.replace(".", ",").replace(" ", "\t")},
}
THREE_SPLITS = {
    "Roboflow VOC": roboflow({"@/a_jpg.rf.1f.jpg": PICTURE, "@/a_jpg.rf.1f.xml": XML}),
    "Roboflow COCO": roboflow(
        {"@/a.jpg": PICTURE, "@/_annotations.coco.json": coco("a.jpg", [(0, "dog"), (2, "dog")])}
    ),
    "Roboflow Darknet": roboflow({"@/a.jpg": PICTURE, "@/a.txt": ROW, "@/_darknet.labels": NAMES}),
    "Roboflow CSV": roboflow({"@/a.jpg": PICTURE, "@/_annotations.csv": CSV}),
    "Roboflow YOLOv8": roboflow({"@/images/a.jpg": PICTURE, "@/labels/a.txt": ROW})
    | {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\n"
        "nc: 2\nnames: ['cat', 'dog']\n\nroboflow:\n  workspace: mine\n  version: 1"
    },
    "CVAT COCO project": each(
        "Train Validation Test", {"images/@/a.jpg": PICTURE, "annotations/instances_@.json": coco()}
    ),
    "Darknet": each("a b test", {"data/obj/@.jpg": PICTURE, "data/obj/@.txt": ROW})
    | {"data/most.txt": "data/obj/a.jpg", "data/5k.txt": "C:\\darknet\\data\\obj\\b.jpg"}
    | {"data/test.txt": "data/obj/test.jpg", "data/obj.names": NAMES}
    | {"cfg/obj.data": "train  = data/most.txt\nvalid = data/5k.txt\nnames = data/obj.names"},
    "Darknet's lists for VOC": each(
        "train val test",
        {"JPEGImages/@.jpg": PICTURE, "labels/@.txt": ROW, "2007_@.txt": "/x/JPEGImages/@.jpg"},
    )
    | {"voc.names": NAMES},
    "Ultralytics with lists": each(
        "train val test",
        {"images/@/a.jpg": PICTURE, "labels/@/a.txt": ROW, "@2017.txt": "./images/@/a.jpg"},
    )
    | {
        "coco.yaml": "path: ../datasets/coco # root\ntrain: [train2017.txt]\nval: val2017.txt\n"
        "test: test2017.txt\nnames: {1: dog, 0: cat}\ndownload: |\n  raise SystemExit"
    },
    "VOCdevkit": each(
        "train val test",
        {
            "VOCdevkit/VOC2007/JPEGImages/0@.jpg": PICTURE,
            "VOCdevkit/VOC2007/SegmentationClass/0@.png": PICTURE,
            "VOCdevkit/VOC2007/Annotations/0@.xml": XML,
            "VOCdevkit/VOC2007/ImageSets/Main/@.txt": "0@\n",
            "VOCdevkit/VOC2007/ImageSets/Main/train_@.txt": "0@ -1\n",
            "VOCdevkit/VOC2007/ImageSets/Layout/@.txt": "0@  1\n",
        },
    ),
    "COCO": each(
        "train2017 val2017 test2017",
        {
            "@/a.jpg": PICTURE,
            "annotations/panoptic_@/a.png": PICTURE,
            "annotations/instances_@.json": coco(),
            "annotations/captions_@.json": '{"images": [], "annotations": [{"caption": ""}]}',
        },
    ),
}


def lay_out(root, files):
    for name, text in files.items():
        picture(root / name) if text is PICTURE else write(root / name, text)
    return root


def objects(dataset):
    return [
        (dataset.classes[label], box.round(3).tolist())
        for example in dataset
        for label, box in zip(example.labels, example.boxes, strict=True)
    ]


@pytest.mark.parametrize("layout", ONE_SPLIT | THREE_SPLITS)
def test_each_tools_layout(tmp_path, layout):
    files = (ONE_SPLIT | THREE_SPLITS)[layout]
    splits = data.Splits(lay_out(tmp_path, files))
    assert splits.names == (["train"] if layout in ONE_SPLIT else ["train", "val", "test"])
    datasets = list(map(splits.read, splits.names))
    for dataset in datasets:
        assert objects(dataset) == [("dog", [10, 20, 50, 60])]
        # Masks and captions are counted as unused.
        assert not dataset.problems or layout in ("COCO", "VOCdevkit")
    pictures = {example.checked_source() for dataset in datasets for example in dataset}
    assert len(pictures) == len(datasets) and not any(p.suffix == ".png" for p in pictures)


def test_a_coco_file_does_not_take_masks_for_its_images(tmp_path):
    dataset = data.load(
        lay_out(tmp_path, THREE_SPLITS["COCO"]) / "annotations/instances_val2017.json"
    )
    assert dataset[0].checked_source() == tmp_path / "val2017/a.jpg"


def test_cvats_other_shapes_give_the_box_around_them_or_are_counted(tmp_path):
    shapes = (
        '<box label="a" xtl="30" ytl="40" xbr="70" ybr="60" rotation="90.00"/>'
        '<ellipse label="b" cx="50" cy="50" rx="35" ry="5" rotation="45"/>'
        '<polygon label="c" points="10,20;50,25.5;30,60"/>'
        '<mask label="d" rle="1, 5" left="4" top="6" width="3" height="2"/>'
        '<polyline label="e" points="1,2;3,4"/><tag label="f"/>'
    )
    dataset = data.load(lay_out(tmp_path, {"a.jpg": PICTURE, "b.xml": cvat(shapes)}) / "b.xml")
    boxes = [[40, 30, 60, 70], [25, 25, 75, 75], [10, 20, 50, 60], [4, 6, 7, 8]]
    assert objects(dataset) == list(zip("abcd", boxes, strict=True))
    assert [problem.kind for problem in dataset.problems] == [problems.NO_BOX] * 2


TURNED = "<attributes><attribute><name>rotation</name><value>150.0</value></attribute></attributes>"


@pytest.mark.parametrize(
    "labels",
    [
        {"a.json": coco().replace("40, 40]", '40, 20], "attributes": {"rotation": 150.0}')},
        {"a.xml": voc_xml([("dog", (10, 20, 50, 40))]).replace("</object>", f"{TURNED}</object>")},
        {"a.xml": cvat(BOX.replace('"60.00"', '"40" rotation="150"'))},
    ],
)
def test_each_of_cvats_exports_gives_the_box_around_a_rotated_one(tmp_path, labels):
    corners = np.array([20 + 10j, 20 - 10j, -20 + 10j, -20 - 10j]) * np.exp(1j * np.radians(150))
    x, y = 30 + corners.real, 30 + corners.imag
    dataset = data.load(lay_out(tmp_path, labels | {"a.jpg": PICTURE}))
    np.testing.assert_allclose(dataset[0].boxes, [[x.min(), y.min(), x.max(), y.max()]])


@pytest.mark.parametrize(
    ("suffix", "text"),
    [("json", coco()), ("json", createml("a.jpg")), ("xml", cvat(BOX)), ("csv", CSV[:50])],
)
def test_a_splits_file_that_is_cut_off_is_refused_or_counted(tmp_path, suffix, text):
    whole = CSV if suffix == "csv" else text
    lay_out(tmp_path, {"a.jpg": PICTURE, f"train.{suffix}": whole, "info.json": '{"info": {}}'})
    for end in range(0, len(text) - 5, 9):
        cut = write(tmp_path / f"val.{suffix}", text[:end])
        with pytest.raises(UserError) as caught:
            data.load(tmp_path, "val")
        if str(cut) not in str(caught.value):
            assert data.load(tmp_path).problems == [(problems.NOT_READ, str(cut))]


def test_the_current_folder_is_read_like_any_other(tmp_path, monkeypatch):
    for layout in ("CVAT VOC", "labelImg YOLO", "CVAT Ultralytics with tracks"):
        monkeypatch.chdir(lay_out(tmp_path / layout, ONE_SPLIT[layout]))
        dataset = data.load(".")
        assert (objects(dataset), dataset.problems) == ([("dog", [10, 20, 50, 60])], [])
        assert dataset[0].checked_source().exists()


def test_voc_ids_with_folders_are_told_apart_and_unlisted_files_are_counted(tmp_path):
    files = each("a/x b/x", {"JPEGImages/@/1.jpg": PICTURE, "Annotations/@/1.xml": OTHER_XML})
    files |= {"Annotations/a/x/1.xml": XML, "ImageSets/Main/default.txt": "a/x/1\na/x/1"}
    dataset = data.load(lay_out(tmp_path, files))
    assert objects(dataset) == [("dog", [10, 20, 50, 60])]
    assert dataset[0].checked_source() == tmp_path / "JPEGImages/a/x/1.jpg"
    assert dataset.problems == [(problems.NO_LIST, str(tmp_path / "Annotations/b/x/1.xml"))]


def test_yolo_images_and_labels_without_a_partner_are_counted(tmp_path):
    files = {"a.jpg": PICTURE, "A.jpg": PICTURE, "a.txt": ROW, "gone.txt": OTHER_ROW}
    dataset = data.load(lay_out(tmp_path, files | {"classes.txt": NAMES, "notes.txt": "2 to do"}))
    assert [(example.id, len(example.labels)) for example in dataset] == [("A", 0), ("a", 1)]
    assert dataset.problems == [
        (problems.NO_LABELS, str(tmp_path / "A.jpg")),
        (problems.NO_IMAGE, str(tmp_path / "gone.txt")),
    ]


def test_links_are_followed_and_circles_are_not(tmp_path):
    lay_out(tmp_path, {"far/a.jpg": PICTURE, "far.txt": ROW, "set/labels/classes.txt": NAMES})
    links = {"images": "../far", "labels/a.txt": "../../far.txt", "up": ".", "self": "self"}
    for name, target in links.items():
        (tmp_path / "set" / name).symlink_to(target)
    assert objects(data.load(tmp_path / "set")) == [("dog", [10, 20, 50, 60])]


def test_an_image_in_two_splits_is_not_trained_on_and_is_reported(tmp_path, command):
    files = each("a b c", {"images/@.jpg": PICTURE})
    for split, names in {"train": "abc", "val": "b", "test": "c"}.items():
        files[f"{split}.csv"] = "".join(CSV.replace("a.jpg", f"{name}.jpg") for name in names)
    train, _ = data.Splits(lay_out(tmp_path, files)).for_training()
    assert [example.id for example in train] == ["a.jpg", "c.jpg"]
    found = json.loads(command("inspect", tmp_path, "--json")[1])["problems"]
    assert [(kind.split(" (")[0][-4:], n["count"]) for kind, n in found.items()] == [
        (" val", 1),
        ("test", 1),
    ]


def test_names_that_are_no_utf8_or_steer_a_terminal_stay_text(tmp_path, command):
    lay_out(tmp_path, each("caf\udce9 b", {"@.jpg": PICTURE, "@.xml": XML}))
    picture(tmp_path / "\x1b[2J\udce9.jpg")
    assert {e.id for part in data.Splits(tmp_path).for_training() for e in part} == {
        "b",
        "caf\\udce9",
    }
    status, out, _ = command("inspect", tmp_path)
    assert status == 0 and "skipped" in out and "\x1b" not in out
    np.testing.assert_array_equal(data.load(tmp_path)[1].image.shape, (100, 100, 3))


@pytest.mark.parametrize(
    ("subsets", "trained", "apart"),
    [
        (["Train", "holdout", "default"], ["0", "2"], ["holdout"]),
        (["", "holdout"], ["0"], ["holdout"]),
        (["day 1", "day 1", "Test"], ["0", "1"], []),
        (["day 1", "day 2", "day 1"], ["0", "1", "2"], []),
    ],
)
def test_a_cvat_subset_of_unknown_name_trains_only_if_none_is_for_training(
    tmp_path, subsets, trained, apart
):
    image = '<image name="{}" subset="{}" width="100" height="100"/>'
    images = "".join(image.format(*entry) for entry in enumerate(subsets))
    splits = data.Splits(lay_out(tmp_path, {"a.xml": f"<annotations>{images}</annotations>"}))
    assert [name for name in splits.names if name not in ("train", "test")] == apart
    train, days = splits.read("train"), {name for name in subsets if name.startswith("day")}
    expected = [ODD_SUBSET] * len(apart) + [problems.ODD_SUBSET_TRAINED] * len(days)
    assert [kind for kind, _ in train.problems] == expected
    assert [example.id for example in train] == trained


def test_an_image_under_two_spellings_counts_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = each("a b c", {"images/@.jpg": PICTURE, "labels/@.txt": ROW}) | {"classes.txt": NAMES}
    lists = {
        "train.txt": f"images/a.jpg\n{tmp_path}/images/a.jpg\nlabels/../images/a.jpg\nimages/b.jpg",
        "val.txt": f"{tmp_path}/images/b.jpg\nimages/c.jpg",
    }
    lay_out(tmp_path, files | lists)
    assert [example.id for example in data.Splits(".").for_training()[0]] == ["a"]
    names = ["images/a.jpg", "other/a.jpg", "IMAGES\\A.JPG", "C:/data/images/a.jpg"]
    table = "".join(CSV.replace("a.jpg", name) for name in names)
    dataset = data.load(lay_out(tmp_path, {"other/a.jpg": PICTURE, "a.csv": table}) / "a.csv")
    assert [(e.id, len(e.boxes)) for e in dataset] == [("images/a.jpg", 3), ("other/a.jpg", 1)]


def test_a_missing_image_does_not_lend_its_boxes_to_a_namesake(tmp_path):
    def load(*names):
        table = "".join(CSV.replace("a.jpg", name) for name in names)
        return data.load(lay_out(tmp_path, {"day/img/a.jpg": PICTURE, "a.csv": table}))

    assert [len(e.boxes) for e in load("day/img/a.jpg", "../img/a.jpg", "D:/a.jpg")] == [3]
    with pytest.raises(UserError, match=r"line 4: day/img/a\.jpg and night/img/a\.jpg both lead"):
        load("day/img/a.jpg", "night/img/a.jpg")


def test_frames_that_share_names_are_found_without_weighing_them_all(tmp_path, monkeypatch):
    names = [f"{video}/img/1.jpg" for video in "abc"]
    table = "".join(CSV.replace("a.jpg", name) for name in names)
    lay_out(tmp_path, {f"frames/{name}": PICTURE for name in names} | {"a.csv": table})
    monkeypatch.delattr(Folder, "_likeliest")
    assert [e.locate() for e in data.load(tmp_path)] == [tmp_path / "frames" / n for n in names]


def test_a_copy_of_a_table_does_not_double_an_images_boxes(tmp_path):
    dataset = data.load(lay_out(tmp_path, {"a.jpg": PICTURE, "a.csv": CSV, "old/a.csv": CSV}))
    assert {len(example.boxes) for example in dataset} == {1}


def test_a_pipe_is_read_whole():
    content, (reading, writing) = b"0123456789" * 3000, os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(content)
        assert read_bytes(f"/dev/fd/{reading}") == content
