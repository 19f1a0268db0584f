"""Runs with random weights, which cost no training."""

import pytest

from tests.exchange import untrained


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """`runs(task)` is the folder of a small run of that task."""
    root = tmp_path_factory.mktemp("untrained")

    def folder(task):
        if not (root / task).exists():
            untrained.write_run(task, root / task)
        return root / task

    return folder
