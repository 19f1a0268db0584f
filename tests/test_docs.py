"""The manual's Python examples run as written, its commands parse, and its names exist."""

import itertools
import pkgutil
import re
import shlex
from pathlib import Path

import pytest
from PIL import Image

from jaxvision import cli, data
from jaxvision.data.boxes.formats import synthetic
from jaxvision.models import vgg
from jaxvision.style import levels
from tests.exchange.untrained import write_run

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
# tests/exchange runs those of exchange.md, which need exported models.
PAGES = [page for page in MANUAL if "```python" in page.read_text() and page.stem != "exchange"]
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


@pytest.mark.usefixtures("adam_for_muon")
@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.stem, marks=[pytest.mark.slow] * (p.stem == "README")) for p in PAGES],
)
def test_the_examples_run(page, files, monkeypatch, request):
    if page.stem == "faces":  # The pretrained model finds no face in a generated scene.
        people = sorted((request.getfixturevalue("real_data") / "lfw_photos/people").iterdir())
        for name, path in zip(PORTRAITS, itertools.cycle(sorted(people[0].iterdir()))):
            Image.open(path).save(files / name)
    monkeypatch.chdir(files)
    monkeypatch.setattr(synthetic, "_SPLITS", {"train": 20, "val": 4, "test": 4})
    monkeypatch.setitem(vgg.LAYOUTS, "vgg16", vgg.LAYOUTS["tiny"])
    monkeypatch.setattr(levels, "_STEPS", 2)
    exec("\n".join(EXAMPLE.findall(page.read_text())), names := {})
    if page.stem == "training":
        assert names["model"].kernel[0, 0] == pytest.approx(2, abs=0.05)


def whole_manual():
    return "\n".join(page.read_text() for page in MANUAL)


def test_the_commands_parse():
    blocks = re.findall(r"(?s)```(?:sh|console)\n(.*?)```", whole_manual().replace("\\\n", " "))
    lines = re.findall(r"(?m)(?:^|^\$ |&& )jaxvision ([^&\n]+)", "".join(blocks))
    cells = re.findall(r"`jaxvision ([^`]+)`", (ROOT / "docs/pytorch.md").read_text())
    commands = {*lines, *(cell for cell in cells if " " in cell)}
    assert len(commands) > 50
    for command in commands:
        cli.parse(shlex.split(command, comments=True))


def test_the_functions_and_experiments_that_are_named_exist():
    text = whole_manual()
    names = re.findall(r"`((?:ops|losses|metrics|models|faces|training)\.(?!jsonl)[\w.]+)", text)
    experiments = re.findall(r"python -m experiments\.(?!NAME\b)(\w+)", text)
    assert len(names) > 50 and len(experiments) > 5
    assert all(pkgutil.resolve_name(f"jaxvision.{name}") for name in names)
    assert all((ROOT / f"experiments/{name}.py").exists() for name in experiments)


def test_each_stop_of_the_tour_has_an_image_a_command_and_links_to_its_functions():
    stops = (ROOT / "docs/ideas.md").read_text().split("\n## ")[1:]
    assert len(stops) > 10
    for stop in stops:
        links = re.findall(r"\[`([\w.]+)`\]\(\.\./(\S+)\.py\)", stop)
        assert links and "```sh" in stop and "](images/" in stop
        for name, path in links:
            assert pkgutil.resolve_name(f"jaxvision.{name}").__module__ == path.replace("/", ".")
