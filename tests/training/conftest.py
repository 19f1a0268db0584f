from functools import partial

import pytest

from jaxvision import tasks
from tests.training import toy_task


@pytest.fixture
def train_toy(command, monkeypatch):
    """Runs `jaxvision train toy` in this process: 10 steps an epoch, validating every 25 or so."""
    monkeypatch.setitem(tasks.TASKS, "toy", toy_task.TASK)
    return partial(command, "train", "toy", "--data", "synthetic")
