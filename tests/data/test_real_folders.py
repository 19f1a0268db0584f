"""Folders with backups, old exports and names that can mean two things."""

import base64
import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.data import splits
from jaxvision.data.boxes import problems
from tests.data.test_layouts import (
    CSV,
    NAMES,
    OTHER_ROW,
    OTHER_XML,
    PICTURE,
    ROW,
    XML,
    coco,
    each,
    lay_out,
    objects,
)
from tests.writers import kitti_row, labelme_json, picture, voc_xml, write

DOG = ("dog", [10, 20, 50, 60])
YOLO = {"a.jpg": PICTURE, "classes.txt": NAMES}
LISTED = {"ImageSets/Main/train.txt": "a"}
NAMED_XML = XML.replace("<size>", "<filename>a.jpg</filename><size>")


def counts(dataset):
    return Counter(kind for kind, _ in dataset.problems)


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"labels.csv": CSV, "labels - Copy.csv": CSV}, problems.REPEATED),
        ({"a.xml": XML, "backup/a.xml": XML}, problems.REPEATED),
        ({"a.xml": XML, "a - Copy.xml": NAMED_XML}, problems.REPEATED),
        ({"a.xml": XML, "export.csv": CSV}, problems.UNUSED_LABELS),
        (YOLO | {"a.txt": ROW, "old/a.txt": OTHER_ROW}, problems.UNUSED_LABELS),
        ({"a.csv": CSV, "b.jpg": PICTURE}, splits.UNLISTED),
        ({"a.json": coco(), "b.jpg": PICTURE}, splits.UNLISTED),
        ({"a.xml": XML, "b.CR2": "raw"}, splits.OTHER_FORMAT),
        (LISTED | {"Annotations/a.xml": XML, "Annotations_old/a.xml": OTHER_XML}, problems.NO_LIST),
        (LISTED | {"Annotations/a.xml": XML, "a.xml": OTHER_XML}, problems.NO_LIST),
    ],
)
def test_each_box_is_read_once_and_the_other_file_is_counted(tmp_path, files, kind):
    (tmp_path / "notes.csv").write_text("Wer;Größe\nZoë;3", "cp1252")
    (tmp_path / "заметки.csv").write_text("кто;что", "cp1251")
    write(tmp_path / "camera.xml", "<settings/>")
    dataset = data.load(lay_out(tmp_path, files | {"a.jpg": PICTURE}))
    assert (objects(dataset), counts(dataset)) == ([DOG], {kind: 1})


@pytest.mark.parametrize(
    "files",
    [
        {"labels.csv": CSV, "labels - Copy.csv": CSV.replace("50", "55")},
        {"labels.csv": CSV, "old/labels.csv": CSV.replace("dog", "hound")},
        {"a.xml": XML, "backup/a.xml": voc_xml([("dog", (1, 2, 3, 4))])},
        {"labels.csv": CSV, "old.csv": CSV.replace("dog", "hound").replace("50", "52")},
        {"a.xml": voc_xml([]), "backup/a.xml": XML},
        {"xml/a.xml": XML, "xml_old/a.xml": OTHER_XML} | LISTED,
        {"a.txt": ROW, "labels/a.txt": OTHER_ROW, "classes.txt": NAMES},
        {"a.txt": OTHER_ROW, "old/labels/a.txt": ROW, "old/images/a.jpg": PICTURE}
        | {"old/data.yaml": "train: images\nnames: [cat, dog]", "classes.txt": NAMES},
        {"a.xml": OTHER_XML, "old/labels/a.txt": ROW, "old/images/a.jpg": PICTURE}
        | {"old/data.yaml": "train: images\nnames: [cat, dog]"},
    ],
)
def test_two_files_that_disagree_are_both_named(tmp_path, files):
    with pytest.raises(UserError, match="label one image differently") as caught:
        data.load(lay_out(tmp_path, files | {"a.jpg": PICTURE}))
    assert all(str(tmp_path / name) in str(caught.value) for name in list(files)[:2])


def test_an_old_export_does_not_take_the_place_of_the_data(tmp_path):
    export = {"old/images/x.jpg": PICTURE, "old/labels/x.txt": ROW, "old/d.yaml": "names: [a, b]"}
    lay_out(tmp_path / "voc", each("a b", {"@.jpg": PICTURE, "@.xml": XML}) | export)
    with pytest.raises(UserError, match="two data sets, of 1 and 2 other images"):
        data.load(tmp_path / "voc")
    lay_out(tmp_path / "coco", {"a.jpg": PICTURE, "a.json": coco(), "old/instances.json": coco()})
    with pytest.raises(UserError, match=r"instances\.json and .*a\.json both label one split"):
        data.load(tmp_path / "coco")


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_written_labels_are_read_only_where_they_are_named(tmp_path, format):
    dataset = data.load(lay_out(tmp_path, each("a b", {"@.jpg": PICTURE, "@.xml": XML})))
    data.write_labels(dataset[:1], tmp_path / "converted", format)
    assert (data.Splits(tmp_path).format, len(data.load(tmp_path))) == ("voc", 2)
    assert len(data.load(tmp_path / "converted")) == 1


def test_joined_files_and_doubled_rows_are_counted(tmp_path):
    files = {"dogs.csv": CSV + CSV.partition("\n")[2], "a.jpg": PICTURE}
    files["cats.csv"] = CSV.replace("dog,10,20", "cat,30,40")
    assert counts(data.load(lay_out(tmp_path, files))) == {problems.JOINED: 1, problems.DOUBLED: 1}


@pytest.mark.parametrize("other", ["eval", "originals", "."])
@pytest.mark.parametrize("labels", [{"@.xml": XML}, {"@.txt": ROW, "classes.txt": NAMES}])
def test_what_lies_beside_a_train_folder_is_not_trained_on(tmp_path, other, labels):
    files = each(f"train/a {other}/b {other}/c", labels | {"@.jpg": PICTURE})
    dataset = data.load(lay_out(tmp_path, files))
    assert ([e.id for e in dataset], counts(dataset)) == (["a"], {splits.NO_SPLIT: 2})


def people_in(root, folders):
    found = data.PeopleSplits(lay_out(root, each(folders, {"@/1.jpg": PICTURE})))
    return {split: list(found.read(split).groups) for split in found.names}


def test_the_folders_above_people(tmp_path):
    assert people_in(tmp_path / "a", "train/a eval/b") == {"train": ["a"], "unsplit": ["b"]}
    assert list(people_in(tmp_path / "b", "train_station/a port/b")) == ["train"]
    with pytest.raises(UserError, match="test_tube: this folder may be the split 'test'"):
        people_in(tmp_path / "c", "test_tube/a flask/b")
    with pytest.raises(UserError, match="one image of two people"):
        people_in(tmp_path / "d", "a b backup/a")


def test_open_images_ids_become_names(tmp_path):
    rows = "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/0bt9lr,0.1,0.5,0.2,0.6"
    names = "/m/01yrx,Cat\n/m/0bt9lr,dog"
    files = {"a.jpg": PICTURE, "bbox.csv": rows, "class-descriptions-boxable.csv": names}
    assert objects(data.load(lay_out(tmp_path, files))) == [DOG]


def test_a_kitti_class_may_have_spaces(tmp_path):
    files = {"images/a.png": PICTURE, "labels/a.txt": kitti_row("traffic light", DOG[1])}
    assert objects(data.load(lay_out(tmp_path, files))) == [("traffic light", DOG[1])]


def test_many_rows_that_all_start_with_a_box_are_no_polygons(tmp_path):
    rows = f"{ROW[:-1]} 0.9 0.8 0.1 0.05\n" * 20
    with pytest.raises(UserError, match="may be a polygon"):
        data.load(lay_out(tmp_path, YOLO | {"a.txt": rows}))
    write(tmp_path / "a.txt", "1 .4 .4 .6 .4 .6 .6 .4 .6\n" * 20)  # Rotated boxes.
    assert objects(data.load(tmp_path)) == [("dog", [40, 40, 60, 60])] * 20


@pytest.mark.parametrize("name", ["Käfer", "piñata", "Größe"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_excels_encodings(tmp_path, name, encoding):
    picture(tmp_path / "a.jpg")
    (tmp_path / "a.csv").write_text(CSV.replace("dog", name), encoding)
    assert data.load(tmp_path).classes == [name]


def test_another_scripts_code_page_is_not_read_as_nonsense(tmp_path):
    picture(tmp_path / "a.jpg")
    (tmp_path / "a.csv").write_text(CSV.replace("dog", "собака"), "cp1251")
    with pytest.raises(UserError, match="save it as UTF-8"):
        data.load(tmp_path)


@pytest.mark.parametrize("more", ["0.87", "3", "0.87 12", "0.2 0.3 2 0.4 0.5 2 0 0 0 0 0 0"])
def test_values_after_a_yolo_box_are_passed_over(tmp_path, more):
    assert objects(data.load(lay_out(tmp_path, YOLO | {"a.txt": f"{ROW[:-1]} {more}"}))) == [DOG]


@pytest.mark.parametrize("more", ["0.87 1", "0.87 0.9", "0.2 0.3 0.4 0.5", "0.2 0.3 0 0 0.4 0.5"])
def test_a_row_that_may_be_a_polygon_is_one_only_among_polygons(tmp_path, more):
    row = f"{ROW[:-1]} {more}\n"
    with pytest.raises(UserError, match="may be a polygon, or a box with more values"):
        data.load(lay_out(tmp_path, YOLO | {"a.txt": row}))
    write(tmp_path / "a.txt", row + "0 .1 .1 .2 .1 .3 .2 .2 .3 .1 .2")
    assert objects(data.load(tmp_path))[0] != DOG


def test_a_yaml_file_without_names_numbers_its_classes(tmp_path):
    files = {"a.jpg": PICTURE, "a.txt": ROW, "d.yaml": "nc: 2\ntrain: .", "net.yaml": "nc: 80"}
    assert data.load(lay_out(tmp_path, files)).classes == ["0", "1"]


def test_roboflows_parent_category_is_no_class(tmp_path):
    document = json.loads(coco(categories=[(0, "pets"), (1, "cat"), (2, "dog")]))
    for category in document["categories"]:
        category["supercategory"] = "pets" if category["id"] else "none"
    dataset = data.load(lay_out(tmp_path, {"a.jpg": PICTURE, "a.json": json.dumps(document)}))
    assert (dataset.classes, dataset.category_ids) == (["cat", "dog"], [1, 2])


def test_labelmes_shapes(tmp_path, command):
    shapes = [
        ("a", "rectangle", [[50, 60], [10, 20]]),
        ("b", "polygon", [[10, 20], [50, 25], [30, 60]]),
        ("c", "circle", [[30, 40], [42, 56]]),
        ("d", "polygon", [[10, 20], [20, 20], [20, 30]], 1),
        ("d", "polygon", [[40, 50], [50, 50], [50, 60]], 1),
        ("e", "point", [[1, 2]]),
    ]
    text = labelme_json(shapes, "..\\old\\name.jpg")
    lay_out(tmp_path, each("cat_1 cat_2 dog_1 dog_2", {"@.jpg": PICTURE, "@.json": text}))
    dataset = data.load(tmp_path)
    assert objects(dataset) == [(name, DOG[1]) for name in "abcd"] * 4
    assert counts(dataset) == {problems.NO_BOX: 4}
    assert json.loads(command("inspect", tmp_path, "--json")[1])["format"] == "labelme"
    embedded = base64.b64encode((tmp_path / "cat_1.jpg").read_bytes()).decode()
    write(tmp_path / "alone/a.json", labelme_json(shapes, "gone.jpg", imageData=embedded))
    assert data.load(tmp_path / "alone")[0].image.shape == (100, 100, 3)


def test_kittis_dont_care_is_a_crowd_of_every_class(tmp_path):
    rows = kitti_row("Car", DOG[1]) + kitti_row("DontCare", [1, 2, 9, 9]) + kitti_row("Van", DOG[1])
    files = each("training/image_2 training/image_3 testing/image_2", {"@/000000.png": PICTURE})
    files |= {"training/label_2/000000.txt": rows, "training/calib/000000.txt": "P0:" + " 1" * 12}
    dataset = data.load(lay_out(tmp_path, files))
    assert (dataset.classes, dataset[0].labels.tolist()) == (["Car", "Van"], [0, 1, 0, 1])
    assert dataset[0].crowd.tolist() == [False, False, True, True]
    assert dataset[0].boxes.tolist() == [DOG[1]] * 2 + [[1, 2, 9, 9]] * 2
    assert dataset[0].locate() == tmp_path / "training/image_2/000000.png"


def test_wider_faces_invalid_boxes_are_crowds(tmp_path):
    faces = "10 20 40 40 2 0 1 0 1 0 \n1 2 3 4 2 0 0 1 0 0 \n"
    text = f"0--A/b.jpg\n0\n{'0 ' * 10}\n0--A/a.jpg\n2\n{faces}"
    files = each("a b", {"WIDER_val/images/0--A/@.jpg": PICTURE})
    labels = write(lay_out(tmp_path, files) / "wider_face_split/wider_face_val_bbx_gt.txt", text)
    dataset = data.load(tmp_path, "val")
    assert objects(dataset) == [("face", DOG[1]), ("face", [1, 2, 4, 6])]
    assert [example.crowd.tolist() for example in dataset] == [[], [False, True]]
    write(labels, text.replace("\n2\n", "\n3\n"))
    with pytest.raises(UserError, match="line 4: 2 faces follow, not '3'"):
        data.load(labels)


def test_turned_images_are_counted_where_no_size_is_stated(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    picture(tmp_path / "a.jpg", exif=exif)
    assert not data.load(write(tmp_path / "a.csv", CSV)).problems
    write(tmp_path / "a.csv", CSV.replace("100,100", ","))
    assert counts(data.load(tmp_path)) == {problems.TURNED: 1}


@pytest.mark.parametrize("column", ["split", "subset", "Partition"])
def test_a_column_gives_the_splits(tmp_path, column):
    values = ["train", "dev", "test", "spare"]
    rows = [f"{picture(tmp_path / f'{v}.jpg').name},train,1,2,8,9,{v}" for v in values]
    write(tmp_path / "a.csv", "\n".join([f"file,class,x1,y1,x2,y2,{column}", *rows]))
    train, val = data.Splits(tmp_path).for_training()
    assert ([e.id for e in train], [e.id for e in val]) == (["train.jpg"], ["dev.jpg"])
    assert counts(train) == {splits.ODD_SUBSET: 1}


def class_folders(root, folders):
    for folder, name in folders.items():
        lay_out(root / folder, {"a.jpg": PICTURE, "a.xml": voc_xml([(name, DOG[1])])})
    found = data.Splits(root)
    return {split: len(found.read(split)) for split in found.names}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("flask,test tube", {"train": 2}),
        ("train station,test_tube,flask", {"train": 3}),
        ("train,bus", {"train": 2}),
        ("train/flask,train/test tube,val/test tube", {"train": 2, "val": 1}),
        ("train/bus,test/bus,test/train", {"train": 1, "test": 2}),
        ("cars,cars_test", {"train": 1, "test": 1}),
        ("day 1,test images", {"train": 1, "test": 1}),
        ("training data/train,training data/dev", {"train": 1, "val": 1}),
    ],
)
def test_the_other_folders_and_the_classes_tell_a_split_from_a_class(tmp_path, folders, expected):
    names = {folder: folder.split("/")[-1] for folder in folders.split(",")}
    assert class_folders(tmp_path, names) == expected


def test_a_folder_that_nothing_decides_is_refused(tmp_path):
    with pytest.raises(UserError, match="may be the split 'test', or part of the training data"):
        class_folders(tmp_path, {"monday": "dog", "tuesday_test": "dog"})


BOTH = "train val"
UNLABELLED_TESTS = [
    each(BOTH, {"@/a.jpg": PICTURE, "instances_@.json": coco()})
    | {"test/a.jpg": PICTURE, "instances_test.json": coco().replace("annotations", "info")},
    each(BOTH, {"@.jpg": PICTURE, "@.xml": XML, "ImageSets/Main/@.txt": "@"})
    | {"b.jpg": PICTURE, "ImageSets/Main/test.txt": "b"},
    each(BOTH, {"@.jpg": PICTURE, "@.xml": XML, "ImageSets/Main/@.txt": "@"})
    | {"ImageSets/Main/test.txt": "not downloaded"},
    each(BOTH, {"@/a.jpg": PICTURE, "@/a.txt": ROW}) | {"test/a.jpg": PICTURE, "a.names": NAMES},
]


@pytest.mark.parametrize("files", UNLABELLED_TESTS)
def test_a_test_split_without_labels_leaves_val_to_be_scored(tmp_path, files, command):
    name, dataset = data.Splits(lay_out(tmp_path, files)).for_evaluation(None, trained_on=False)
    assert (name, objects(dataset)) == ("val", [DOG])
    assert command("inspect", tmp_path)[0] == 0


def test_a_tfds_set_of_another_kind_is_refused_before_its_download(monkeypatch, tmp_path):
    import tensorflow_datasets as tfds

    class Builder:
        info = type("Info", (), {"features": tfds.features.FeaturesDict({"text": np.str_})})

    monkeypatch.setattr(tfds, "builder", lambda *_, **__: Builder)  # It can download nothing.
    for kind in (data.Splits, data.PeopleSplits):
        with pytest.raises(UserError, match="it has no `image` with"):
            kind("tfds:reviews")


def test_augmentation_refuses_floats():
    import jax

    keys, images = jax.random.split(jax.random.key(0), 2), np.full((2, 8, 8, 3), 0.5, np.float32)
    with pytest.raises(UserError, match="uint8"):
        data.augment_images(keys, images, settings=data.Augmentation())
