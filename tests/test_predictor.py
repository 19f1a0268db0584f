import threading

import numpy as np
import pytest
from flax import nnx

from jaxvision import UserError
from jaxvision.inference import Predictor, Prepared


def total(settings, model, inputs):
    return inputs.sum(axis=1)


class Adder(Predictor):
    """Takes a number in place of an image, and gives the sum of 0 to it."""

    def __init__(self, batch_size, lanes):
        super().__init__(nnx.Sequential(), total, batch_size=batch_size)
        self.lanes = lanes

    def prepare(self, image):
        if image < 0:
            raise UserError("below 0")
        return Prepared(np.arange(image + 1))


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_results_and_errors_keep_their_places(batch_size, lanes):
    found = Adder(batch_size, lanes).stream([2, 3, -1, 2, 4] * 5)
    assert list(map(str, found)) == ["3", "6", "below 0", "3", "10"] * 5
    assert Adder(batch_size, lanes)([]) == []


def test_lanes_run_at_once():
    adder, meeting = Adder(1, 2), threading.Barrier(2, timeout=60)
    adder.finish = lambda *_: meeting.wait()
    assert sorted(adder([1] * 4)) == [0, 0, 1, 1]


def test_a_long_stream_is_not_read_far_ahead():
    waiting = iter([Prepared(np.arange(3))] * 100)
    assert next(Adder(4, 2).stream_prepared(waiting)) == 3
    assert len(list(waiting)) == 100 - 3 * 4
