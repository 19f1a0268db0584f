"""The manual's example of a loop of one's own runs as written."""

import re
from pathlib import Path

import pytest


def test_the_training_example(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs/training.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    assert names["model"].kernel[0, 0] == pytest.approx(2, abs=0.05)
