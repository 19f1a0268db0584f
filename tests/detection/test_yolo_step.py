import dataclasses

import chex
import jax
import numpy as np
import optax
import pytest

from jaxvision import data, training
from jaxvision.config.detection import YoloConfig
from jaxvision.data.batches import stack
from jaxvision.detection.yolo.defaults import derive_plan
from jaxvision.detection.yolo.objective import image_losses, make_loss
from jaxvision.detection.yolo.validation import make_validation

SCENES = data.load("synthetic")[:16]


@pytest.fixture(scope="module")
def plan():
    config = YoloConfig(data="", out="", backbone="tiny", image_size=64, mosaic=0.5, strides=(8,))
    small = {"stages": 2, "neck_width": 8, "neck_depth": 1}
    return dataclasses.replace(derive_plan(config, SCENES, SCENES), **small)


def test_four_devices_give_the_update_that_one_gives(plan):
    batch, model, results = (
        stack(list(data.Canvases(SCENES, plan.image_size))),
        plan.build_model(),
        [],
    )
    batch.labels[:4] = -1  # One device sees no object, so a count per device would differ.
    optimizer = optax.sgd(0.1)
    for count in (1, 4):
        step = training.make_step(make_loss(plan), optimizer, devices=jax.devices()[:count])
        state, metrics = step(training.init_state(model, optimizer), batch)
        results.append(jax.device_get((state.params, state.running, state.average, metrics)))
    assert results[0][-1]["gradient_norm"] > 0.1
    chex.assert_trees_all_close(*results, rtol=1e-3, atol=2e-5)


def test_padding_changes_no_loss_and_a_crowd_is_not_background(plan):
    model = plan.build_model()
    tight, loose = (stack(list(data.Canvases(SCENES, plan.image_size, n))) for n in (None, 20))
    rows = np.random.default_rng(0).random((16, model.grid(tight.images).num_slots, 8), np.float32)
    losses = jax.jit(lambda batch: image_losses(plan, model, rows, batch))
    chex.assert_trees_all_close(losses(tight), losses(loose), rtol=1e-5)
    loose.boxes[:, -1], loose.labels[:, -1], loose.crowd[:, -1] = [0, 0, 64, 64], 0, True
    crowded, plain = losses(loose).terms, losses(tight).terms
    np.testing.assert_allclose(crowded.box, plain.box, rtol=1e-5)
    assert (crowded.objectness < plain.objectness / 2).all()


def test_the_repeats_that_fill_a_batch_are_not_scored(plan):
    model, five = plan.build_model(), data.Canvases(SCENES[:5], plan.image_size)
    model.eval()
    plans = (dataclasses.replace(plan, batch_size=size) for size in (4, 5))
    filled, exact = (make_validation(plan, five).measure(model) for plan in plans)
    assert filled == pytest.approx(exact, rel=1e-4)
