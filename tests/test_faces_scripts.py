"""The quick mode of each faces experiment and benchmark."""

import re

from experiments import one_shot, triplet_mining


def test_one_shot(capsys):
    one_shot.main("synthetic", quick=True)
    accuracy = re.fullmatch(r"one-shot accuracy (.*)\n", capsys.readouterr().out)[1]
    assert float(accuracy) > 2 / 20


def test_triplet_mining(tmp_path, capsys, adam_for_muon):
    triplet_mining.main(out=tmp_path, quick=True)
    assert re.search(r"\| \w+ \| \d+ \| 0\.\d+ \|", capsys.readouterr().out)
