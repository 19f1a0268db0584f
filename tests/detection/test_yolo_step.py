import dataclasses

import chex
import jax
import numpy as np
import optax
import pytest
from flax import nnx

import jaxvision
from jaxvision import data, training
from jaxvision.config import YoloConfig
from jaxvision.data.batches import stack

SCENES = data.load("synthetic")[:16]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    options = {"backbone": "tiny", "image_size": 64, "mosaic": 0.5, "strides": (8,)}
    config = YoloConfig(out=tmp_path_factory.mktemp("run"), **options)
    recipe = jaxvision.recipe(
        config, data={"train": SCENES, "val": data.load("synthetic", "val")[:5]}
    )
    small = dataclasses.replace(recipe.spec, stages=2, neck_width=8, neck_depth=1)
    return dataclasses.replace(recipe, spec=small, model=small.build_model())


def test_four_devices_give_the_update_that_one_gives(recipe):
    batch, model, results = (
        stack(list(data.Canvases(SCENES, recipe.spec.image_size))),
        recipe.model,
        [],
    )
    batch.labels[:4] = -1  # One device sees no object, so a count per device would differ.
    optimizer = optax.sgd(0.1)
    for count in (1, 4):
        step = training.make_step(recipe.loss_fn, optimizer, devices=jax.devices()[:count])
        state, metrics = step(training.init_state(model, optimizer), batch)
        results.append(jax.device_get((state.params, state.running, state.average, metrics)))
    assert results[0][-1]["gradient_norm"] > 0.1
    chex.assert_trees_all_close(*results, rtol=1e-3, atol=2e-5)


def test_padding_changes_no_loss_and_a_crowd_is_not_background(recipe):
    model = recipe.model
    tight, loose = (
        stack(list(data.Canvases(SCENES, recipe.spec.image_size, n))) for n in (None, 20)
    )
    rows = np.random.default_rng(0).random((16, model.grid(tight.images).num_slots, 8), np.float32)
    sums = jax.jit(lambda batch: recipe.loss_fn.sums(model, rows, batch))
    chex.assert_trees_all_close(sums(tight), sums(loose), rtol=1e-5)
    loose.boxes[:, -1], loose.labels[:, -1], loose.crowd[:, -1] = [0, 0, 64, 64], 0, True
    crowded, plain = sums(loose)[0], sums(tight)[0]
    np.testing.assert_allclose(crowded["box"], plain["box"], rtol=1e-5)
    assert (crowded["objectness"] < plain["objectness"] / 2).all()


def test_the_validation_loss_is_that_of_all_its_images_together(recipe):
    model, val = nnx.clone(recipe.model), data.load("synthetic", "val")[:5]
    model.eval()
    batch = stack(list(data.Canvases(val, recipe.spec.image_size)))
    terms, positives, _ = jax.jit(lambda b: recipe.loss_fn.sums(model, model(b.images), b))(batch)
    expected = sum(terms.values()).sum() / positives.sum()
    assert recipe.validation.measure(model)["loss"] == pytest.approx(float(expected), rel=1e-4)
