"""A loss, a network and an optimiser of one's own give an ordinary run."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import optax
import pytest
from flax import nnx

import jaxvision
from experiments.box_loss import with_ciou
from jaxvision import UserError, data, losses, models, training
from jaxvision.config import FacesConfig, LandmarksConfig, LocalizerConfig, StyleConfig, YoloConfig
from jaxvision.data.cartoons import draw_face
from jaxvision.training.checkpoints import read_arrays, saved
from jaxvision.training.recipe import _has_own_model
from tests.blocks import blocks
from tests.marks import slow_unless
from tests.own_parts import Trunk
from tests.training import toy
from tests.training.toy_task import ToyConfig, ToySpec

pytestmark = pytest.mark.usefixtures("adam_for_muon")
SETS = {"train": blocks(160), "val": blocks(20, seed=1)}


@dataclasses.dataclass
class OwnLoss:
    """A callable that cannot be hashed, as any plain dataclass is."""

    def __call__(self, *arrays, **options):
        return with_ciou(*arrays, **options)


def own_recipe(out, sets=SETS, **options):
    options = {"epochs": 10, "image_size": 64, "batch_size": 16, "strides": (16,)} | options
    config = YoloConfig(out=out, **options)
    recipe = jaxvision.recipe(config, data=sets, backbone=Trunk(), loss=OwnLoss())
    return dataclasses.replace(recipe, optimizer=optax.adamw(options.get("learning_rate", 1e-2)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    jaxvision.train(own_recipe(folder := tmp_path_factory.mktemp("own") / "run"))
    return folder


def test_it_restores_evaluates_and_exports_in_a_fresh_process(run, tmp_path):
    script = [sys.executable, "-m", "tests.own_parts", run, tmp_path / "model.stablehlo"]
    scores = json.loads(subprocess.check_output(script, cwd=Path(__file__).parents[2]))
    assert scores["ap50"] > 0.8
    assert scores["ap"] == pytest.approx(training.best_figures(run)["ap"], abs=0.01)
    exported = jax.export.deserialize(bytearray((tmp_path / "model.stablehlo").read_bytes()))
    image = SETS["val"][0].image
    found = jaxvision.load(run, backbone=Trunk())(image)
    np.testing.assert_allclose(
        exported.call(image[None])["scores"][0, 0], found.scores[0], atol=1e-4
    )
    assert found.names[0] == "red"


def test_new_images_in_memory_are_all_scored_and_not_called_train(run):
    scores = jaxvision.evaluate(jaxvision.load(run, backbone=Trunk()), SETS["val"][:8])
    assert (scores["split"], scores["images"]) == ("unsplit", 8)


def test_a_run_names_no_code_and_needs_the_same_backbone(run, command):
    assert "own_parts" not in (run / "config.json").read_text()
    status, _, said = command("predict", run, "synthetic")
    assert (status, "backbone=that_module" in said) == (2, True)
    with pytest.raises(UserError, match=r"has shape|has no"):
        jaxvision.load(run, backbone=Trunk(channels=(8, 16, 24)))
    with pytest.raises(UserError, match="has 3 stages"):
        jaxvision.recipe(own_recipe(run).config, data=SETS, backbone=Trunk(channels=(8, 16)))


def test_the_same_recipe_has_finished_and_another_loss_is_refused(run, capsys):
    jaxvision.train(recipe := own_recipe(run))
    assert "already finished" in capsys.readouterr().err
    with pytest.raises(UserError, match="trained with another loss"):
        plain = jaxvision.recipe(recipe.config, data=SETS, backbone=Trunk())
        jaxvision.train(dataclasses.replace(plain, optimizer=recipe.optimizer))


def test_init_keeps_classes_by_name_and_never_ends_below_its_start(run, tmp_path):
    more = {"train": blocks(48, ("white", "blue", "red")), "val": blocks(20, ("blue", "red"), 1)}
    recipe = own_recipe(tmp_path, more, init=run, epochs=1, learning_rate=1.0, image_size=None)
    old = jaxvision.load(run, backbone=Trunk()).model
    before, after = (
        np.reshape(model.heads[0].projection[...], (64, 3, -1)) for model in (old, recipe.model)
    )
    assert recipe.spec.classes == ("white", "blue", "red")
    np.testing.assert_array_equal(after[..., [0, 1, 2, 3, 4, 7, 6]], before)
    jaxvision.train(recipe)
    start, end = (row["ap50"] for row in training.read_log(tmp_path) if row["split"] == "val")
    assert start > 0.7 > end
    assert training.best_figures(tmp_path)["step"] == 0


def test_init_unfreezes_layers_whose_batch_norm_is_folded(tmp_path):
    config = YoloConfig(out=tmp_path / "a", backbone="tiny", epochs=1, image_size=64)
    first = jaxvision.recipe(config, data=SETS)
    models.freeze(first.model, ["backbone"])
    run = jaxvision.run.Run.new(config.out, "yolo")
    run.use_network(first.spec, dataclasses.replace(first.training, frozen_stages=4))
    training.save_imported(run, first.model, {})

    def trained_stages(**options):
        later = dataclasses.replace(config, out=tmp_path / "b", init=run.folder, **options)
        state, _ = training.state_and_step(recipe := jaxvision.recipe(later, data=SETS))
        images = SETS["val"][0].image[None]
        chex.assert_trees_all_equal(recipe.model.backbone(images), first.model.backbone(images))
        return list(state.params.get("backbone", {}).get("stages", {}))

    assert trained_stages() == []
    assert trained_stages(frozen_stages=2) == [2]


def toy_recipe(out, **parts):
    defaults = {"model": toy.network(), "loss_fn": toy.loss_fn, "optimizer": optax.sgd(0.1)}
    batches = data.shuffled_batches(toy.EXAMPLES, 8, seed=0)
    config = ToyConfig(out=out, epochs=1)
    return training.Recipe(
        config=config, spec=ToySpec(), batches=batches, steps_per_epoch=4, **defaults | parts
    )


def test_any_layer_freezes_and_any_optimiser_takes_rates_by_path(tmp_path):
    def update(**parts):
        state, step = training.state_and_step(recipe := toy_recipe(tmp_path, **parts))
        after = nnx.state(step(state, recipe.batches[0])[0].model(averaged=False))
        before, after = map(nnx.to_pure_dict, (nnx.state(recipe.model), after))
        return jax.tree.map(np.subtract, after, before)["layers"]

    plain, slow = update(), update(learning_rates={"*.kernel": 0.25})
    np.testing.assert_allclose(slow[1]["kernel"], plain[1]["kernel"] / 4, atol=1e-6)
    np.testing.assert_allclose(slow[1]["bias"], plain[1]["bias"])
    frozen = update(frozen=("layers.0",), optimizer=optax.adamw(0.1, weight_decay=1))
    assert all(np.any(x) for x in [*plain[0].values(), *frozen[1].values()])
    assert not any(np.any(x) for x in frozen[0].values())
    with pytest.raises(UserError, match=r"no 'layer\.0'; its parts are layers"):
        update(frozen=("layer.0",))


def shifted(model, batch, keys):
    return toy.loss_fn(model, batch, keys) + 0.02 * (model(batch) ** 2).mean()


WARM = optax.linear_schedule(0, 1, 10)
OTHERS = {
    "loss": ({}, {"loss_fn": shifted}, "another loss"),
    "weights": ({}, {"model": toy.network(seed=1)}, "other first weights"),
    "frozen": ({}, {"frozen": ("layers.0",)}, "other frozen parts"),
    "rate": ({}, {"optimizer": optax.sgd(0.11)}, "another optimiser"),
    "rate after a warm-up": (
        {"optimizer": optax.sgd(WARM)},
        {"optimizer": optax.sgd(lambda step: 2 * WARM(step))},
        "another optimiser",
    ),
    "second moment": (
        {"optimizer": optax.adam(0.1)},
        {"optimizer": optax.adam(0.1, b2=0.99)},
        "another optimiser",
    ),
}


@pytest.mark.parametrize("change", OTHERS)
def test_a_folder_of_other_parts_is_refused_and_left_alone(tmp_path, change):
    first, second, message = OTHERS[change]
    jaxvision.train(toy_recipe(tmp_path, **first))
    before = read_arrays(saved(tmp_path, "best")[0])
    with pytest.raises(UserError, match=message):
        jaxvision.train(toy_recipe(tmp_path, **second))
    chex.assert_trees_all_equal(read_arrays(saved(tmp_path, "best")[0]), before)


def test_fit_refuses_another_loss_unless_the_folder_has_no_record(tmp_path):
    toy.fit(tmp_path)
    with pytest.raises(UserError, match="trained with another loss"):
        toy.fit(tmp_path, loss=shifted)
    (tmp_path / "first_steps.json").unlink()
    assert toy.fit(tmp_path, steps=6, loss=shifted).step == 6


def test_an_altered_network_must_be_given_to_load(tmp_path):
    model = nnx.Sequential(*toy.network().layers, nnx.relu, nnx.Dropout(0))
    jaxvision.train(toy_recipe(tmp_path, model=model))
    with pytest.raises(UserError, match="model=that_network"):
        ToySpec.load(tmp_path)


def test_a_changed_activation_makes_another_network_and_a_changed_mode_does_not(tmp_path):
    recipe = jaxvision.recipe(YoloConfig(out=tmp_path, backbone="tiny", epochs=1), data=SETS)
    models.freeze(recipe.model, ["backbone"])
    recipe.model.eval()
    assert not _has_own_model(recipe)
    recipe.model.neck.detail.activation = nnx.silu
    assert _has_own_model(recipe)


def test_an_attempt_that_failed_leaves_no_mark_on_the_run(tmp_path):
    altered = nnx.Sequential(*toy.network().layers, nnx.Dropout(0))
    with pytest.raises(ZeroDivisionError):
        jaxvision.train(toy_recipe(tmp_path, model=altered, loss_fn=lambda *_: 1 / 0))
    assert jaxvision.run.Run.open(tmp_path).own_model
    jaxvision.train(toy_recipe(tmp_path))
    assert not jaxvision.run.Run.open(tmp_path).own_model


def test_a_loss_that_asks_the_devices_works_outside_the_step():
    assert training.device_mean(3.0) == training.device_gather(3.0) == 3


@pytest.mark.parametrize("backbone", [nnx.Dropout(0), Trunk(channels=(8,))])
def test_a_module_that_is_no_backbone_is_refused(tmp_path, backbone):
    with pytest.raises(UserError, match="lists two to four stages"):
        jaxvision.recipe(YoloConfig(out=tmp_path), data=SETS, backbone=backbone)


def test_a_backbone_of_other_strides_is_refused(tmp_path):
    (backbone := Trunk()).stages[0].layers[0].strides = 2
    with pytest.raises(UserError, match="at strides 4, 8"):
        jaxvision.recipe(YoloConfig(out=tmp_path), data=SETS, backbone=backbone)


def other_task(task, folder):
    """Gives a config, data in memory, and the task's array loss."""
    small = {"out": folder / "run", "epochs": 1, "image_size": 32, "batch_size": 8}
    faces = [draw_face(person, image) for person in range(6) for image in range(2)]
    if task == "faces":
        people = data.from_arrays(faces, labels=np.repeat(list("abcdef"), 2))
        return FacesConfig(**small), people, losses.arcface_loss
    if task == "landmarks":
        points = np.random.default_rng(0).uniform(20, 40, (12, 2, 2))
        instances = data.from_arrays(faces, points=points, classes=["a", "b"])
        return LandmarksConfig(**small), instances, losses.landmark_loss
    if task == "localizer":
        return LocalizerConfig(**small), blocks(12), losses.localization_loss
    faces[0].save(folder / "painting.png")
    config = StyleConfig(**small, style=(folder / "painting.png",), backbone="tiny")
    return config, data.from_arrays(faces), losses.weighted_style_loss


@pytest.mark.parametrize("task", slow_unless(["faces", "landmarks", "localizer", "style"], "faces"))
def test_every_task_takes_parts_of_ones_own(task, tmp_path, capsys):
    config, given, loss = other_task(task, tmp_path)
    own = {} if task == "style" else {"backbone": Trunk()}
    recipe = jaxvision.recipe(config, data=given, loss=lambda *a, **k: 1000 + loss(*a, **k), **own)
    assert not config.out.exists()
    jaxvision.train(dataclasses.replace(recipe, optimizer=optax.sgd(1e-3)))
    assert "with your own optimizer in place" in capsys.readouterr().err
    assert training.read_log(config.out)[0]["loss"] > 1000
    assert jaxvision.evaluate(jaxvision.load(config.out, **own), given)["images"] > 0
