"""The quick mode of each detection experiment and benchmark."""

import re

from experiments import anchors, yolo
from jaxvision import data
from tests import writers


def test_yolo(tmp_path, capsys):
    yolo.main(out=tmp_path, quick=True)
    assert re.fullmatch(r"validation AP 0\.\d+, AP50 0\.\d+\n", capsys.readouterr().out)
    assert (tmp_path / "checkpoints/best/4").is_dir()


def test_anchors(tmp_path, capsys, adam_for_muon):
    writers.as_voc(tmp_path / "data", "train", data.load("synthetic")[:40])
    anchors.main(str(tmp_path / "data"), tmp_path / "runs", quick=True)
    assert "| textbook-assignment-and-loss | 4 x 4 | 2 |" in capsys.readouterr().out
