import json

import pytest
from PIL import Image

from tests import writers
from tests.data.test_people import NAMES, PAIRS, pictures, write, zipped
from tests.test_imports import loaded_by


@pytest.mark.parametrize("packed", [False, True])
def test_people_in_a_folder_or_an_archive(tmp_path, command, packed):
    files = pictures() | {"pairsDevTest.txt": PAIRS, "Zoë/3.png": "no image"}
    root = write(tmp_path / "in", {"all.zip": zipped(files)} if packed else files)
    sheet = tmp_path / "sheet.png"
    out = command("inspect", root / "all.zip" if packed else root, "--json", "--out", sheet)[1]
    report = json.loads(out)
    assert (report["format"], sorted(report["classes"])) == ("people", sorted(NAMES))
    counts = {k: (n["images"], n["people"], n["pairs"]) for k, n in report["splits"].items()}
    assert counts == {"train": (9, 4, 0), "test": (4, 2, 2)}
    ((bad,),) = [report["problems"].values()]
    assert bad["count"] == 1 and "Zoë/3.png: not an image" in bad["first"]
    assert Image.open(sheet).width > 900


def test_images_without_labels_are_not_taken_for_people(tmp_path, command):
    files = {f"images/IMG_{i}.png": "" for i in range(5)}
    assert "found no labels" in command("inspect", write(tmp_path / "a", files))[2]
    write(tmp_path, {"export.zip": zipped(files | {"annotations.xml": ""})})
    assert "unpack it first" in command("inspect", tmp_path / "export.zip")[2]


def test_odd_boxes_and_a_missing_image_are_counted_and_the_sheet_is_drawn(tmp_path, command):
    writers.picture(tmp_path / "in/a.jpg")
    for name in "ab":
        writers.write(tmp_path / f"in/{name}.xml", writers.voc_xml([("x" * 9999, (5, 5, 5, 9))]))
    out = command("inspect", tmp_path / "in", "--json", "--out", tmp_path / "sheet.png")[1]
    counts = {kind.split()[0]: n["count"] for kind, n in json.loads(out)["problems"].items()}
    assert counts == {"flat": 2, "missing": 1}
    assert Image.open(tmp_path / "sheet.png").size == (400, 300)


def test_inspect_and_score_load_no_jax(tmp_path):
    results = str(writers.write(tmp_path / "results.json", "[]"))
    modules = loaded_by(
        "from jaxvision.cli import main\n"
        f"main(['inspect', {str(write(tmp_path / 'people', pictures()))!r}])\n"
        f"main(['score', 'synthetic', {results!r}, '--split', 'val'])"
    )
    assert "hotcoco" in modules and not modules & {"jax", "grain", "matplotlib"}
