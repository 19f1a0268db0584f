"""The R-CNN family: each task through the commands, and the loss on awkward batches."""

import dataclasses
import json

import chex
import jax
import numpy as np
import optax
import pytest
from flax import nnx

import jaxvision
from jaxvision import data, losses, training
from jaxvision.config.detection import FasterRcnnConfig, RcnnConfig
from jaxvision.data.batches import stack
from jaxvision.detection import rcnn
from jaxvision.detection.rcnn.defaults import derive
from jaxvision.detection.rcnn.examples import Searched, augment_searched, within_time
from jaxvision.detection.rcnn.objective import make_loss
from jaxvision.models.detection.rcnn import Proposed
from jaxvision.run import Run
from tests import writers
from tests.training.request import request_for

SCENES = data.load("synthetic")[:8]
SMALL = {"stages": 2, "strides": (8,), "width": 16, "pooled_size": 3, "head_width": 32}
GENTLE = data.Augmentation(scale=0.1, colour=0)


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    root = tmp_path_factory.mktemp("streets")
    for split, count in (("train", 64), ("val", 8)):
        writers.as_coco(root, split, data.load("synthetic", split)[:count])
    return root


def small_plan(*arguments):
    spec, settings = derive(*arguments)
    small = dataclasses.replace(spec, **SMALL, anchors=spec.anchors[:1])
    return small, dataclasses.replace(settings, augmentation=GENTLE)


@pytest.mark.parametrize("task", ["rcnn", "faster-rcnn"])
@pytest.mark.slow
def test_it_learns_and_takes_any_image(task, streets, tmp_path, command, monkeypatch, compilations):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(rcnn, "derive", small_plan)
    run, sizes = tmp_path / "run", ("--image-size", 96, "--batch-size", 4, "--proposals", 24)
    options = (
        "--backbone",
        "tiny",
        "--epochs",
        6,
        "--sampled-regions",
        8 if task == "rcnn" else 16,
        *sizes,
    )
    assert command("train", task, "--data", streets, "--out", run, *options)[0] == 0
    scores = json.loads(command("evaluate", run, "--json")[1])
    assert scores["ap50"] > (0.08 if task == "rcnn" else 0.2)
    assert scores["ap"] == pytest.approx(training.best_figures(run)["ap"], abs=0.01)

    detector = jaxvision.load(run)
    compilations.clear()
    images = [np.zeros((*size, 3), np.uint8) for size in [(1, 1), (1, 900), (700, 2), (40, 60)]]
    for image, found in zip(images, detector(images, score_threshold=0), strict=True):
        assert (found.boxes >= 0).all()
        assert (found.boxes[:, 2:] <= image.shape[1::-1]).all()
        assert np.isfinite(found.scores).all()
    assert len(found.boxes) > 0
    assert compilations == []  # `evaluate` has compiled the one shape.
    if task != "faster-rcnn":
        prepared = detector.prepare(SCENES[0].image)
        nothing = Proposed(prepared.inputs.images, 0 * prepared.inputs.proposals)
        results = detector.stream_prepared(
            [prepared._replace(inputs=nothing)] * 2, score_threshold=0
        )
        assert [len(found.boxes) for found in results] == [0, 0]


def test_rcnn_judges_each_proposal_by_its_own_crop():
    spec, _ = small_plan(request_for(RcnnConfig(out="", backbone="tiny")), SCENES, SCENES)
    model = spec.build_model()
    model.eval()
    images = np.random.default_rng(0).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    # The same pixels, as far as the context reaches, in another place of another image.
    images[1, 19:61, 49:91] = images[0, 3:45, 3:45]
    proposals = np.array([[[8, 8, 40, 40], [54, 24, 86, 56]]] * 2, np.float32)
    _, scores, _ = nnx.jit(type(model).candidates)(model, Proposed(images, proposals))
    scores = scores.reshape(2, 2, -1)
    np.testing.assert_allclose(scores[0, 0], scores[1, 1], atol=1e-6)
    assert abs(scores[0, 0] - scores[1, 0]).max() > 1e-4


@pytest.fixture(scope="module")
def take_step():
    config = FasterRcnnConfig(data="", out="", backbone="tiny", image_size=64, sampled_regions=8)
    (spec, settings), optimizer = small_plan(request_for(config), SCENES, SCENES), optax.sgd(0.1)
    # The plain pyramid that an imported model has, with its level that only proposes.
    plain = {"normalized": False, "stages": 4, "strides": (32, 64), "anchors": spec.anchors * 2}
    spec = dataclasses.replace(spec, **plain, image_size=(96, 96))
    state = training.init_state(spec.build_model(), optimizer)
    steps = {
        count: training.make_step(
            make_loss(spec, settings, losses.rcnn_loss), optimizer, devices=jax.devices()[:count]
        )
        for count in (1, 4)
    }

    def take(devices, change, pad_size=None):
        batch = stack(list(data.Canvases(SCENES, spec.image_size, pad_size)))
        # Plain backgrounds would tie proposals' scores, whose order rounding then decides.
        batch.images[:] = np.random.default_rng(0).integers(256, size=batch.images.shape)
        change(batch)
        after, metrics = steps[devices](state, batch)
        return jax.device_get((after.params, after.running, metrics))

    return take


@pytest.mark.slow
def test_neither_the_devices_nor_the_padding_change_the_update(take_step):
    def empty_one_device(batch):
        batch.labels[:2] = -1

    one, four = take_step(1, empty_one_device), take_step(4, empty_one_device, pad_size=20)
    assert one[-1]["box"] > 0.1
    chex.assert_trees_all_close(one, four, rtol=1e-3, atol=1e-4)


def test_a_batch_without_objects_trains_only_toward_background(take_step):
    def only_padding(batch):
        batch.boxes[:], batch.labels[:] = 0, -1

    params, _, metrics = take_step(1, only_padding)
    assert metrics["box"] == metrics["proposal_box"] == 0
    assert min(metrics["objectness"], metrics["classes"], metrics["gradient_norm"]) > 0
    chex.assert_tree_all_finite((params, metrics))


def test_a_crowd_is_no_object(take_step):
    def crowd_everywhere(batch):
        batch.labels[:] = -1
        batch.boxes[:, 0], batch.labels[:, 0], batch.crowd[:, 0] = [0, 0, 96, 96], 0, True

    metrics = take_step(1, crowd_everywhere)[-1]
    assert metrics["box"] == metrics["proposal_box"] == 0


def test_proposals_move_with_the_objects():
    batch = stack(list(data.Canvases(SCENES, (32, 64))))
    keys, settings = jax.random.split(jax.random.key(0), len(SCENES)), data.Augmentation(shift=0.9)
    moved, proposals = jax.jit(augment_searched, static_argnums=2)(
        keys, Searched(batch, batch.boxes), settings
    )
    assert 0 < (moved.labels >= 0).sum() < (batch.labels >= 0).sum()
    np.testing.assert_array_equal(proposals, moved.boxes * (moved.labels[..., None] >= 0))


def test_a_timed_run_takes_only_the_images_that_it_can_search():
    many = data.load("synthetic")
    spec, _ = derive(request_for(RcnnConfig(out="", image_size=320)), SCENES, SCENES)
    spec = dataclasses.replace(spec, image_size=(250, 400))
    assert [len(x) for x in within_time(spec, many, many, 150)] == [120, 30]
    assert [len(x) for x in within_time(spec, SCENES, many, 150)] == [8, 31]
    assert within_time(spec, many, many, None) == (many, many)


def test_init_refits_as_many_anchors_at_the_kept_strides(tmp_path):
    config = FasterRcnnConfig(data="", out=tmp_path, frozen_stages=3, image_size=128)
    fresh, at_first = derive(request_for(config), SCENES, SCENES)
    kept = {
        "classes": ("other",),
        "stages": 4,
        "strides": (32,),
        "anchors": (((900.0, 900.0),) * 2,),
    }
    run = Run.new(tmp_path, "faster-rcnn")
    run.use_network(dataclasses.replace(fresh, **kept))
    run.save()
    spec, later = derive(request_for(dataclasses.replace(config, init=tmp_path)), SCENES, SCENES)
    assert (spec.stages, spec.strides, np.shape(spec.anchors)) == (4, (32,), (1, 2, 2))
    assert np.max(spec.anchors) < 128
    assert (at_first.learning_rate, later.learning_rate) == (1e-2, 3e-3)
