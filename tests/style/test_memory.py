"""Memory depends neither on the number of sizes nor on the size of a photograph."""

import gc
import itertools

import jax
import numpy as np
import pytest
from flax import nnx

from jaxvision import data
from jaxvision.models.style import Painter
from jaxvision.style import predictor, programs, tiles
from jaxvision.style.predictor import OnePassStylizer


@pytest.fixture(autouse=True)
def no_clearing_is_due(monkeypatch):
    monkeypatch.setattr(programs, "_programs", itertools.count(1))


def live_programs():
    gc.collect()
    return len(jax.devices()[0].client.live_executables())


def test_only_the_code_of_recent_shapes_is_kept(monkeypatch, compilations):
    monkeypatch.setattr(programs, "KEPT_SHAPES", 2)
    scale, before = programs.on_each_device(lambda factor, x: factor * x), live_programs()
    for length in (1, 2, 3, 4, 3):
        np.testing.assert_array_equal(scale(2, np.ones((3, length))), [[2] * length] * 3)
    assert live_programs() - before <= 2
    assert len(compilations) == 4


@pytest.fixture(scope="module")
def model():
    return Painter(4, 1, rngs=nnx.Rngs(0))


@pytest.fixture(scope="module")
def photograph():
    return data.read_image(data.load("synthetic", "test")[0].image, size=(150, 203))


def test_tiles_with_the_whole_images_moments_leave_no_seam(model, photograph, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE", 96)
    monkeypatch.setattr(tiles, "_sample", lambda photograph: photograph[None])
    whole = OnePassStylizer(model)(photograph)
    np.testing.assert_allclose(tiles.paint_in_tiles(model, photograph), np.int32(whole), atol=1)


def test_large_photographs_of_any_size_share_their_code(
    model, photograph, monkeypatch, compilations
):
    stylizer = OnePassStylizer(model)
    whole = stylizer(photograph)
    monkeypatch.setattr(tiles, "_TILE", 96)
    monkeypatch.setattr(tiles, "_CROP", 16)
    monkeypatch.setattr(predictor, "_MOST_WHOLE_PIXELS", 10_000)
    assert 0 < np.abs(stylizer(photograph) - np.int32(whole)).mean() < 6
    compilations.clear()
    assert stylizer(photograph[:131, :99]).shape == (131, 99, 3)
    assert not compilations
