"""The experiments learn in their quick mode. The others are run by their own tasks' tests."""

import ast
import importlib
import json
import re
from pathlib import Path

import pytest

from experiments import anchors, box_loss, landmarks, one_shot, triplet_mining, yolo
from jaxvision import data
from tests.blocks import blocks

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.usefixtures("adam_for_muon")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    data.write_labels(blocks(160), folder := tmp_path_factory.mktemp("blocks"), "coco")
    return str(folder)


def last_number(line):
    return float(re.findall(r"\d\.\d+", line)[-1])


@pytest.mark.slow
def test_yolo_from_parts_learns_and_leaves_an_ordinary_run(source, tmp_path, capsys, command):
    yolo.main(source, tmp_path, epochs=12, quick=True)
    ap50 = last_number(capsys.readouterr().out)
    assert ap50 > 0.8
    scores = json.loads(command("evaluate", tmp_path / "seed-0", "--json")[1])
    assert scores["ap50"] == pytest.approx(ap50, abs=1e-3)


@pytest.mark.slow
def test_the_template_learns_with_its_own_loss(source, tmp_path, capsys, monkeypatch):
    monkeypatch.delitem(box_loss.VARIANTS, "giou")
    box_loss.main(source, tmp_path, epochs=12, quick=True)
    assert last_number(capsys.readouterr().out) > 0.8


@pytest.mark.slow
def test_anchors(source, tmp_path, capsys):
    anchors.main(source, tmp_path, epochs=12, quick=True)
    assert last_number(capsys.readouterr().out) > 0.3


@pytest.mark.slow
def test_one_shot(tmp_path, capsys):
    one_shot.main("synthetic", tmp_path, quick=True)
    assert last_number(capsys.readouterr().out) > 0.5  # Guessing gives 0.05.


@pytest.mark.slow
def test_triplet_mining(tmp_path, capsys):
    triplet_mining.main(out=tmp_path, quick=True)
    assert last_number(capsys.readouterr().out) > 0.3  # Guessing gives 0.01.


@pytest.mark.slow
def test_landmarks(tmp_path, capsys):
    landmarks.main(out=tmp_path, quick=True)
    assert float(capsys.readouterr().out.split("NME ")[1][:5]) < 0.3


@pytest.mark.parametrize("script", sorted(ROOT.glob("experiments/[!_]*.py")), ids=lambda p: p.stem)
def test_each_opens_with_its_question_and_imports_only_public_names(script):
    tree = ast.parse(script.read_text())
    question, command, _ = ast.get_docstring(tree).split("\n\n", 2)
    assert "?" in question and "--seeds" in command
    documented = re.findall(r"::: (\S+)", (ROOT / "docs/api.md").read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxvision"):
            assert node.module in documented
            for name in (alias.name for alias in node.names):
                public = getattr(importlib.import_module(node.module), "__all__", [name])
                assert name in public or f"{node.module}.{name}" in documented
