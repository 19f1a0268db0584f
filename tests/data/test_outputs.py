"""What we write destroys nothing, and is not read back as data."""

import numpy as np
import pytest

from jaxvision import UserError, data
from jaxvision.data.io.outputs import list_images, output_paths, write_image
from jaxvision.data.splits import OUR_RESULT
from jaxvision.exchange.labels import writing_labels
from tests.data.test_layouts import NAMES, PICTURE, ROW, XML, lay_out, objects
from tests.writers import picture, write


def predict(source, out, tone=0):
    paths = output_paths(list_images([str(source)]), out)
    for path in paths:
        write_image(path, np.full((8, 8, 3), tone, np.uint8))
    return [path.name for path in paths]


def test_outputs_neither_clash_nor_replace_a_file_of_the_users(tmp_path):
    lay_out(tmp_path / "in", dict.fromkeys(["a.jpg", "b/a.jpg", "b/a.bmp", "._a.jpg"], PICTURE))
    assert predict(tmp_path / "in", tmp_path / "out") == ["a.jpg", "a.png", "a-2.jpg"]
    with pytest.raises(UserError, match=r"in/a\.jpg: .* would be overwritten"):
        predict(tmp_path / "in", tmp_path / "in")


def test_only_an_unchanged_result_of_the_same_input_is_replaced(tmp_path):
    out = lay_out(tmp_path, {"cam1/1.jpg": PICTURE, "cam2/1.jpg": PICTURE}) / "out"
    names = [
        predict(tmp_path / camera, out, 9 * n) for n, camera in enumerate(["cam1", "cam2"] * 2)
    ]
    assert names == [["1.jpg"], ["1-2.jpg"]] * 2
    assert data.read_image(out / "1.jpg").max() == 18
    edited = picture(out / "1.jpg").read_bytes()
    assert predict(tmp_path / "cam1", out) == ["1-3.jpg"]
    assert (out / "1.jpg").read_bytes() == edited


def test_names_in_a_released_ledger_are_ours(tmp_path):
    lay_out(tmp_path, {"1.jpg": PICTURE, "out/1.jpg": PICTURE, "out/.jaxvision-results": "1.jpg\0"})
    assert predict(tmp_path, tmp_path / "out") == predict(tmp_path, tmp_path / "out") == ["1.jpg"]


def test_a_folder_gives_its_results_only_if_it_is_named(tmp_path, capsys):
    lay_out(tmp_path, {"a.jpg": PICTURE, "a.txt": ROW, "classes.txt": NAMES, "b.dng": "raw"})
    predict(tmp_path, tmp_path / "pictures")
    assert list_images([str(tmp_path)]) == [str(tmp_path / "a.jpg")]
    said = capsys.readouterr().err
    assert "1 x earlier result" in said and "3 x file of no image format" in said
    assert list_images([str(tmp_path / "pictures")]) == [str(tmp_path / "pictures/a.jpg")]
    dataset = data.load(tmp_path)
    assert len(dataset) == 1 and (OUR_RESULT, str(tmp_path / "pictures/a.jpg")) in dataset.problems


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_predicted_labels_do_not_replace_the_real_ones(tmp_path, format):
    lay_out(tmp_path, {"a.jpg": PICTURE, "a.xml": XML})
    guess = {"image": str(tmp_path / "a.jpg"), "detections": [{"box": [0, 0, 5, 5], "label": "x"}]}
    (tmp_path / "found").mkdir()
    list(writing_labels([guess], ["x"], tmp_path / "found", format))
    assert objects(data.load(tmp_path)) == [("dog", [10, 20, 50, 60])]
    assert objects(data.load(tmp_path / "found")) == [("x", [0, 0, 5, 5])]


def test_a_sheet_replaces_no_image_of_the_data_and_joins_none(tmp_path, command):
    lay_out(tmp_path, {"a.jpg": PICTURE, "a.txt": ROW, "classes.txt": NAMES})
    write(tmp_path / "train.txt", "a.jpg")
    for path in (tmp_path / "a.jpg", picture(tmp_path / "unlisted.jpg")):
        before = path.read_bytes()
        assert command("inspect", tmp_path, "--out", path)[0] == 2
        assert path.read_bytes() == before
    (tmp_path / "train.txt").unlink()
    for _ in range(2):
        assert command("inspect", tmp_path, "--out", tmp_path / "sheet.jpg")[0] == 0
    assert [example.id for example in data.load(tmp_path)] == ["a", "unlisted"]
