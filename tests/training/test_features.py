import dataclasses
import itertools
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import jaxvision
from jaxvision import data, training
from jaxvision.config import YoloConfig
from jaxvision.run import End
from jaxvision.training import features

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 2, 2, 3), np.uint8)
ROW_BYTES = 2 * 2 * 5 * 2 + 4


def brighter(keys, batch):
    return batch._replace(
        images=batch.images + jax.vmap(jax.random.uniform)(keys).reshape(-1, 1, 1, 1) * 50
    )


def store(views=3, seconds=None, extras=None, ends=()):
    """Gives the stored rows, the trunk and the run's notes, on a clock that ticks at each look."""
    examples = [data.Batch(image, None, np.int64(i), None) for i, image in enumerate(IMAGES)]
    recipe = training.Recipe(
        config=YoloConfig(out="unused", seconds=seconds, epochs=None if seconds else 9),
        spec=None,
        model=nnx.Linear(3, 5, rngs=nnx.Rngs(0)),
        loss_fn=training.StagedLoss(brighter, lambda model: model, None, views),
        optimizer=None,
        batches=data.shuffled_batches(examples, 4, seed=0),
        steps_per_epoch=2,
    )
    ticks, run = itertools.count(), SimpleNamespace(extras=extras or {})
    run.from_config, run.earlier_ends = True, ends
    clock = type("Ticking", (), {"elapsed": property(lambda _: next(ticks))})()
    stored = features.with_stored_features(recipe, recipe.model, run, clock)
    return stored, [stored.batches[i] for i in range([*run.extras.values()][-1])], run.extras


def test_each_image_has_that_many_different_views_beside_its_own_labels():
    recipe, batches, _ = store(views=3)
    stored, batch = jax.tree.map(lambda *x: np.concatenate(x), *batches)
    assert np.bincount(batch.labels).tolist() == [3] * 8
    assert len(np.unique(np.float32(stored), axis=0)) == 24
    added = np.float32(stored) - np.asarray(recipe.model(IMAGES[batch.labels]))
    np.testing.assert_allclose(added, added[:, :1, :1] + 0 * added, atol=2)  # bfloat16's rounding.


def test_time_cuts_the_store_short_and_a_resume_stores_the_same_whatever_its_time():
    _, first, extras = store(views=9, seconds=8)
    assert 1 < len(first) < 8
    jax.tree.map(np.testing.assert_array_equal, store(9, 1000, extras)[1], first)
    assert len(store(9, 1000, extras, [End(5, 8, None)])[1]) == 18  # Trained further.


@pytest.mark.parametrize(("rows", "batches"), [(21, 5), (15, 0)])
def test_memory_limits_the_views_and_with_under_two_nothing_is_stored(monkeypatch, rows, batches):
    monkeypatch.setattr(features, "MAX_BYTES", rows * ROW_BYTES)
    recipe, stored, _ = store(views=9)
    assert len(stored) == batches
    assert isinstance(recipe.loss_fn, training.StagedLoss) == (not batches)


def test_yolo_stores_features_only_while_its_whole_backbone_is_frozen(tmp_path):
    config = YoloConfig(
        out=tmp_path / "run", backbone="tiny", image_size=64, views=2, strides=(16,)
    )
    boxes = [[[0, 0, 2, 2]]] * 8
    recipe = jaxvision.recipe(
        config, data=data.from_arrays(list(IMAGES), boxes, [[0]] * 8, classes=["a"])
    )
    for frozen, expected in (("backbone.stages.0", False), ("backbone", True)):
        changed = dataclasses.replace(recipe, frozen=(frozen,), optimizer=optax.sgd(1))
        state, _ = training.state_and_step(changed)
        assert features.can_store(recipe.loss_fn, state) == expected

    @jax.jit
    def both_ways(model, batch, keys):
        loss, seen = recipe.loss_fn, recipe.loss_fn.augment(keys, batch)
        stored = loss.trunk(model)(seen.images), seen._replace(images=seen.images[..., :0])
        return loss.on_stored(model, stored, keys)[0], loss(model, batch, keys)[0]

    batch = recipe.batches[0]
    keys = jax.random.split(jax.random.key(0), len(batch.images))
    np.testing.assert_allclose(*both_ways(state.model(), batch, keys), rtol=1e-5)
