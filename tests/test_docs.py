"""The manual's Python examples run as written, in a folder with the files that they name."""

import itertools
import pkgutil
import re
from pathlib import Path

import pytest
from PIL import Image

from jaxvision import data
from jaxvision.models import vgg
from jaxvision.style import levels
from tests.exchange.untrained import write_run

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
# tests/exchange runs those of exchange.md, which need exported models.
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/exchange.md"})]
PICTURES = ("photo.jpg", "painting.jpg", "face.jpg", "ada.jpg", "ada2.png", "door.jpg")
PORTRAITS = ("ada.jpg", "ada2.png", "door.jpg", "a.jpg", "b.jpg", "party.jpg")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name, scene in zip(PICTURES, data.load("synthetic", "val"), strict=False):
        Image.fromarray(scene.image).resize((32, 24)).save(folder / name)
    for name, task in {"demo": "yolo", "faces": "faces", "landmarks": "landmarks"}.items():
        write_run(task, folder / "runs" / name)
    return folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.stem
)
def test_the_examples_run(page, files, monkeypatch, request):
    if page.stem == "faces":  # The pretrained model finds no face in a generated scene.
        people = sorted((request.getfixturevalue("real_data") / "lfw_photos/people").iterdir())
        for name, path in zip(PORTRAITS, itertools.cycle(sorted(people[0].iterdir()))):
            Image.open(path).save(files / name)
    monkeypatch.chdir(files)
    monkeypatch.setitem(vgg.LAYOUTS, "vgg16", vgg.LAYOUTS["tiny"])
    monkeypatch.setattr(levels, "_STEPS", 2)
    exec("\n".join(EXAMPLE.findall(page.read_text())), names := {})
    if page.stem == "training":
        assert names["model"].kernel[0, 0] == pytest.approx(2, abs=0.05)


def test_the_tables_name_functions_and_experiments_that_exist():
    ideas, pytorch = ((ROOT / f"docs/{name}.md").read_text() for name in ("ideas", "pytorch"))
    names = re.findall(r"`((?:ops|losses|metrics|models|data|faces)\.[\w.]+)", ideas + pytorch)
    experiments = re.findall(r"`(\w+)` \|\n", ideas)
    assert min(len(names), len(experiments)) > 20
    assert all(pkgutil.resolve_name(f"jaxvision.{name}") for name in names)
    assert all((ROOT / f"experiments/{name}.py").exists() for name in experiments)
