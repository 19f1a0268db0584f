import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.data.boxes.problems import DOUBLED
from jaxvision.data.splits import UNLISTED
from jaxvision.data.writers import write_labels
from tests.writers import picture, write

CLASSES = ["../../up", "no", "010", "a: b # c", "[red]x[/]", "=1+1", "猫", 'it\'s "so"', "*a"]
NAMES = ["a.jpg", "b/a.jpg", "b/A.png", "a-2.jpg", ".a.jpg", "x\\y.jpg", " train.JPG", "\udce9.png"]


def example(id, source, label, size=(40, 80)):
    boxes = [[1.5, 2, 30 + label, 20]] * (label % 3)
    return data.Example.of(
        id=id, origin="", locate=lambda: source, size=size, boxes=boxes, labels=[label] * len(boxes)
    )


def contents(dataset):
    return sorted(
        (e.image.tobytes(), e.boxes.round(3).tolist(), e.labels.tolist()) for e in dataset
    )


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_any_names_read_back_with_the_original_images(tmp_path, format):
    examples = [example("../../frame", np.full((40, 80, 3), 200, np.uint8), 8)]
    for label, name in enumerate(NAMES):
        path = picture(tmp_path / "in" / name)
        Image.new("RGB", (80, 40), (20 * label, 0, 0)).save(path)
        examples.append(example(name, str(path), label))
    picture(tmp_path / "out/deep/a.jpg", 80, 40)  # As `predict` draws it.
    before = set(tmp_path.rglob("*"))
    write_labels(original := data.Dataset(examples, CLASSES), tmp_path / "out/deep", format)
    assert all(tmp_path / "out/deep" in p.parents for p in set(tmp_path.rglob("*")) - before)
    read = data.load(tmp_path / "out/deep")
    assert (read.classes, contents(read)) == (CLASSES, contents(original))
    kinds = [kind for kind, _ in read.problems if kind != DOUBLED]
    assert kinds == [UNLISTED]  # The original lies there too.


@pytest.mark.parametrize("name", ["annotations.json", "labels/a.txt", "images/a.jpg", "b/a.xml"])
def test_labels_are_neither_replaced_nor_hidden(tmp_path, name):
    mine = write(tmp_path / name, "mine")
    with pytest.raises(UserError, match="never overwritten"):
        write_labels(data.load("synthetic")[:1], tmp_path, "yolo")
    assert [p for p in tmp_path.rglob("*") if p.is_file()] == [mine]
    assert mine.read_text() == "mine"
