"""The quick mode of each style experiment and benchmark."""

import pytest

from benchmarks import style_transfer
from experiments import style_transfer as experiment
from jaxvision import data


def last_row(capsys):
    return [cell.strip() for cell in capsys.readouterr().out.splitlines()[-1].split("|")[1:-1]]


def test_the_experiment_draws_three_rows_of_three(folder, capsys):
    experiment.main(folder / "photo.png", folder / "painting.png", folder / "grid.png", quick=True)
    assert data.read_image("grid.png").shape == (3 * (24 + 14) + 8, 3 * 32 + 8, 3)
    assert len({line.split()[-1] for line in capsys.readouterr().out.splitlines()}) == 9


@pytest.mark.slow
def test_the_command_benchmark(folder, capsys):
    style_transfer.main("photo.png", "painting.png", quick=True)
    *names, score, _, _ = last_row(capsys)
    assert names == ["photo", "painting", "jaxvision"]
    assert float(score) > 0
