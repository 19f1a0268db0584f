import dataclasses
import json
import shutil

import jax
import numpy as np
import onnxruntime
import pytest
from flax import nnx

import jaxvision
from jaxvision import UserError, data, models, training
from jaxvision.config import DetectorConfig, DetrConfig
from jaxvision.data.writers import write_labels
from jaxvision.detection.choice import choose
from jaxvision.detection.detr import DetrSpec, defaults
from jaxvision.detection.detr.predictor import Resizing
from jaxvision.exchange import export
from jaxvision.models.detection.detr import Sizes
from jaxvision.models.detection.rcnn import Padded
from jaxvision.run import Clock, Run
from tests.models import record_timm
from tests.models.record_pretrained import RECORD, SIZES

SMALL = DetrSpec(
    classes=("cat", "stop sign", "dog"),
    image_size=(64, 96),
    backbone="resnet18",
    stages=1,
    sizes=Sizes(width=16, hidden=16, heads=2, layers=1, queries=5),
)
IMAGE = record_timm.picture()
forward = jax.jit(lambda model, inputs: model(inputs))


def on_canvas(image, canvas):
    """Fills the padding with noise, which must not matter."""
    pixels = np.random.default_rng(0).integers(0, 256, (1, *canvas, 3), np.uint8)
    pixels[0, : image.shape[0], : image.shape[1]] = image
    return Padded(pixels, np.array([image.shape[:2]]))


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    run = Run.new(tmp_path_factory.mktemp("detr") / "run", "detr")
    run.use_network(SMALL)
    training.save_imported(run, SMALL.build_model(), {"score_threshold": 0.0})
    return run.folder


def test_the_published_network_on_a_padded_image_equals_transformers_on_the_bare_one(real_data):
    model = DetrSpec().build_model(weights=models.pretrained_weights("resnet50-coco"))
    logits, boxes = forward(model, on_canvas(IMAGE, (128, 128)))
    record, kept = json.loads(RECORD.read_text()), np.array([0, 2, 79, 80])
    for ours, name in ((boxes, "boxes"), (logits[..., kept], "person, car, toothbrush, none")):
        np.testing.assert_allclose(record_timm.fingerprint(ours), record[name], atol=1e-3)


def test_padding_changes_nothing():
    model = dataclasses.replace(SMALL, stages=2).build_model()
    bare, padded = (forward(model, x) for x in (IMAGE[None], on_canvas(IMAGE, (96, 128))))
    for ours, theirs in zip(padded, bare, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_images_are_scaled_as_transformers_does_onto_a_few_canvases():
    scaled = [Resizing(size, (800, 1333)).scaled for size in SIZES]
    np.testing.assert_allclose(scaled, json.loads(RECORD.read_text())["scaled"], atol=1)
    sizes = [(1, 9000), (9000, 1), *np.random.default_rng(0).integers(1, 4000, (300, 2)).tolist()]
    for limits in ((800, 1333), (333, 333)):
        resizings = [Resizing(size, limits) for size in sizes]
        assert all(np.less_equal(x.scaled, x.canvas).all() and min(x.scaled) for x in resizings)
        assert len({x.canvas for x in resizings}) <= 9


def test_detections_come_in_the_images_pixels_and_the_export_gives_the_same(small_run, tmp_path):
    detector = jaxvision.load(small_run, image_size=32)
    found, (inputs, resizing) = detector(IMAGE), detector.prepare(IMAGE)
    assert inputs.sizes.tolist() == [23, 32]
    batch = jax.tree.map(lambda x: x[None], inputs)
    logits, boxes = map(np.asarray, forward(detector.model, batch))
    scores = np.asarray(jax.nn.softmax(logits))[0, :, :-1].max(axis=-1)
    centres, sides = np.split(boxes[0, np.argsort(-scores)] * [93, 67, 93, 67], 2, axis=-1)
    corners = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, [93, 67, 93, 67])
    np.testing.assert_allclose(found.boxes, corners, atol=1e-3)
    assert len(detector(IMAGE, score_threshold=found.scores[1:3].mean())) == 2

    assert export(detector, tmp_path / "m.onnx", picture_size=(67, 93))["sides"] == (32, 32)
    outputs = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, batch._asdict())
    exported = detector.finish([x[0] for x in outputs], resizing)
    np.testing.assert_allclose(exported.boxes, found.boxes, atol=1e-2)


def squares(count, classes, objects=1):
    rng = np.random.default_rng(0)
    images, corners = np.zeros((count, 32, 32, 3), np.uint8), rng.integers(0, 16, (count, 2))
    for image, (x, y) in zip(images, corners, strict=True):
        image[y : y + 16, x : x + 16] = 255
    boxes = [np.tile([*corner, *corner + 16], (objects, 1)) for corner in corners]
    boxes = [x + np.arange(objects)[:, None] for x in boxes]
    labels = [[index % len(classes)] * objects for index in range(count)]
    return data.from_arrays(list(images), boxes, labels, classes=classes)


def config_for(small_run, out, **options):
    return DetrConfig(out=out, init=small_run, image_size=32, batch_size=4, **options)


def test_a_class_starts_from_its_namesake_or_else_from_the_class_that_finds_it(tmp_path):
    model, run = SMALL.build_model(), Run.new(tmp_path / "dogs", "detr")
    model.classifier.bias[...] = np.float32([0, 0, 9, 0])
    run.use_network(SMALL)
    training.save_imported(run, model, {})
    config = config_for(run.folder, tmp_path / "run")
    recipe = jaxvision.recipe(config, data=squares(8, ["square", "Stop_Sign"]))
    assert recipe.training.start_from == ("dog", "stop sign")
    ours, theirs = (np.array(x.classifier.kernel[...]) for x in (recipe.model, model))
    np.testing.assert_array_equal(ours, theirs[:, [2, 1, 3]])


def test_more_objects_than_queries_point_to_yolo(small_run, tmp_path):
    with pytest.raises(UserError, match=r"6 objects, and DETR finds at most 5 .*`train yolo`"):
        jaxvision.recipe(config_for(small_run, tmp_path / "run"), data=squares(4, ["cat"], 6))


def test_a_command_trains_on_stored_features_and_resumes_exactly(small_run, tmp_path, monkeypatch):
    start, folder = shutil.copytree(small_run, tmp_path / "start"), tmp_path / "data"
    write_labels(squares(9, ["cat"]), folder, "coco")
    options = {"data": str(folder), "epochs": 15, "learning_rate": 1e-2}
    jaxvision.train(config_for(start, tmp_path / "whole", **options))
    log = [row["loss"] for row in training.read_log(tmp_path / "whole") if row["split"] == "train"]
    assert log[-1] < 0.8 * log[0]
    assert Run.open(tmp_path / "whole").extras["stored_batches"] == 8

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training.loop._Loop, "_agree", lambda _, done, stop: (False, done == 7))
        jaxvision.train(config_for(start, tmp_path / "parts", **options))
    shutil.rmtree(start / "checkpoints")  # The frozen weights must come from the run itself.
    jaxvision.train(config_for(start, tmp_path / "parts", **options))
    whole, parts = (nnx.state(jaxvision.load(tmp_path / x).model) for x in ("whole", "parts"))
    jax.tree.map(np.testing.assert_array_equal, whole, parts)


@pytest.fixture
def coco_finds(monkeypatch):
    """Puts a network in the published one's place, all of whose boxes are one `cxcywh`."""

    def use(box):
        model = SMALL.build_model()
        model.regressor[-1].kernel[...] *= 0
        model.regressor[-1].bias[...] = jax.scipy.special.logit(np.float32(box))
        model.classifier.bias[...] = np.float32([0, 0, 9, 0])
        monkeypatch.setattr(defaults, "source_of", lambda request: (SMALL, model))
        monkeypatch.setattr(defaults, "trained_layers", lambda spec: 1)

    return use


def centred(objects=1):
    images = list(np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8))
    boxes = [np.float32([8, 8, 24, 24]) + np.arange(objects)[:, None] / 20] * 4
    return data.from_arrays(images, boxes, [[0] * objects] * 4, classes=["fox"])


@pytest.mark.parametrize(
    ("box", "objects", "task", "reason"),
    [
        ((0.5, 0.5, 0.5, 0.5), 1, "detr", "are like COCO's"),
        ((0.2, 0.2, 0.1, 0.1), 1, "yolo", "unlike COCO's (untrained, DETR has AP 0.00 on 3"),
        ((0.5, 0.5, 0.5, 0.5), 101, "yolo", "an image has 101 objects"),
    ],
)
def test_the_trial_chooses_and_says_why(coco_finds, tmp_path, capsys, box, objects, task, reason):
    coco_finds(box)
    config = DetectorConfig(out=tmp_path / "run", image_size=32, seed=3, flip=False)
    chosen = choose(config, Clock(), centred(objects))
    assert (task, 3, False) == (chosen.TASK, chosen.seed, chosen.flip)
    assert getattr(chosen, "start_from", ("dog",)) == ("dog",)
    assert reason in capsys.readouterr().err

    config.out.mkdir()
    Run.for_training(chosen).save()
    assert choose(config, Clock()) == chosen  # A resume needs no second trial, and so no data.
