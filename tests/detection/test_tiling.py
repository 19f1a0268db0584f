"""Tiles, with a detector that finds white rectangles exactly, even where a seam cuts them."""

import dataclasses
import json
import tracemalloc

import numpy as np
import pytest
from flax import nnx
from scipy import ndimage

import jaxvision
from jaxvision import data
from jaxvision.config import YoloConfig
from jaxvision.detection.predictor import Detections, Detector
from jaxvision.detection.tiling import TiledDetector, Tiling, choose_tiling, cut_tiles
from jaxvision.training.loop import NO_VALIDATION


class Blobs(Detector):
    """Does its work on the host, on the canvas of 64 x 64 that any detector would be given."""

    def __init__(self):
        super().__init__(nnx.Module(), ["blob"], (64, 64))

    def stream_prepared(self, prepared, **options):
        for canvas, letterbox in prepared:
            blobs = ndimage.find_objects(ndimage.label(canvas[..., 0] > 127)[0])
            boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in blobs]).reshape(-1, 4)
            boxes, count = letterbox.to_original(boxes), len(boxes)
            scores = np.full(count, 0.9, np.float32)
            yield Detections(
                boxes, scores, np.zeros(count, np.int32), self.classes, boxes[:, None, :2]
            )


def painted(boxes, size):
    image = np.zeros((*size, 3), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return image


def lattice(side, step, size):
    """Squares whose step shares no factor with the tiles', so they meet the seams in every way."""
    corners = [
        [x, y] for y in range(0, size[0] - side, step) for x in range(0, size[1] - side, step)
    ]
    return np.hstack([corners, np.add(corners, side)])


@pytest.mark.parametrize("levels", [1, None])
def test_objects_on_seams_are_counted_once_with_their_whole_boxes(levels):
    boxes = lattice(10, 23, size := (400, 500))
    found = TiledDetector(Blobs(), Tiling(64, 16, levels))(painted(boxes, size))
    assert len(found) == len(boxes) > 300
    assert sorted(found.boxes.tolist()) == sorted(boxes.tolist())
    np.testing.assert_array_equal(found.points[:, 0], found.boxes[:, :2])


@pytest.mark.parametrize("side", [17, 40, 90, 300])
def test_objects_larger_than_the_overlap_are_found_once_a_level_up(side):
    boxes = lattice(side, 2 * side + 37, size := (700, 900))
    found = TiledDetector(Blobs(), Tiling(64, 16))(painted(boxes, size))
    overlaps = np.asarray(jaxvision.ops.box_iou(boxes, found.boxes))
    assert len(found) == len(boxes) and (overlaps.max(axis=1) > 0.6).all()


class Undecided(Blobs):
    """Takes the classes of each blob in turn from `answers`, and is surer of the first class."""

    def __init__(self, *answers):
        super().__init__()
        self.classes, self.answers = ["cat", "dog"], iter(answers)

    def stream_prepared(self, prepared, **options):
        for found in super().stream_prepared(prepared):
            labels = np.array(next(self.answers), np.int32)
            scores = np.float32(0.9 - 0.1 * labels)
            yield dataclasses.replace(found[0 * labels], labels=labels, scores=scores)


@pytest.mark.parametrize(
    ("answers", "names"),
    [([[0], [1]], ["cat"]), ([[1], [0]], ["cat"]), ([[0, 1], [1]], ["cat", "dog"])],
)
def test_an_object_that_two_tiles_name_differently_is_counted_once(answers, names):
    image, tiling = painted([[52, 20, 60, 30]], (64, 112)), Tiling(64, 16, 1)
    assert TiledDetector(Undecided(*answers), tiling)(image).names == names
    assert TiledDetector(Undecided(*answers), tiling)(image, classes="dog").names == names[1:]


def test_memory_does_not_grow_with_the_tiles():
    image, peaks = np.zeros((1000, 1000, 3), np.uint8), []
    for size in (64, 512, 64):
        tracemalloc.start()
        TiledDetector(Blobs(), Tiling(size, size // 4, 1))(image)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + image.nbytes / 4  # 441 canvases would be nearly twice the image.


def described(size, sides):
    boxes = [[10, 10, 10 + side, 10 + side] for side in sides]
    image = np.broadcast_to(np.uint8(0), (*size, 3))
    return data.from_arrays([image], [boxes], [[0] * len(boxes)])


def test_only_objects_that_shrinking_would_lose_call_for_tiles():
    assert choose_tiling(described((3000, 4000), [15] * 9), None, None) == Tiling(256, 23, 1)
    assert choose_tiling(described((3000, 4000), [30, 30, 200]), None, None) == Tiling(512, 128, 2)
    assert choose_tiling(described((3000, 4000), [5] * 9), None, None) == Tiling(128, 8, 1)
    assert choose_tiling(described((3000, 4000), [15] + [200] * 9), None, None) is None
    assert choose_tiling(described((480, 640), [6] * 9), None, None) is None
    assert choose_tiling(described((3000, 4000), [15] * 9), None, 0) is None


def test_training_tiles_show_their_boxes():
    boxes = lattice(10, 131, size := (400, 500))
    whole = data.from_arrays([painted(boxes, size)], [boxes], [[0] * len(boxes)])
    tiles = cut_tiles(whole, Tiling(64, 16, 1), others=0.5)
    assert 0.2 < np.mean([not len(tile.labels) for tile in tiles]) < 0.4
    assert (tiles.column("areas") == 100).sum() >= len(boxes)
    for tile in tiles:
        np.testing.assert_array_equal(tile.image, painted(tile.boxes.astype(int), tile.size))


def test_a_run_remembers_its_tiles_and_an_export_tells_of_them(tmp_path, adam_for_muon):
    boxes = lattice(8, 301, size := (40, 900))
    images = {name: painted(boxes, size) // shade for name, shade in (("train", 1), ("val", 2))}
    sets = {k: data.from_arrays([x], [boxes], [[0] * len(boxes)]) for k, x in images.items()}
    config = YoloConfig(
        out=tmp_path / "run", epochs=1, backbone="tiny", image_size=32, batch_size=4
    )
    recipe = jaxvision.recipe(config, data=sets)
    assert "tiles of 32 pixels" in recipe.summary and "augmentation: " in recipe.summary
    # Compiling YOLO's own loss and validation would take several times as long as all the rest.
    quick = {
        "loss_fn": lambda model, batch, keys: 0.0,
        "validation": NO_VALIDATION,
    }
    jaxvision.train(dataclasses.replace(recipe, **quick))

    detector = jaxvision.load(config.out)
    assert detector.tiling == recipe.spec.tiling and detector.run.folder == config.out
    assert detector(images["val"], score_threshold=0).boxes[:, 3].max() <= 40
    plain = jaxvision.load(config.out, tile=0)
    assert not hasattr(plain, "tiling") and plain.run.folder == config.out
    jaxvision.exchange.export(detector, tmp_path / "model.stablehlo")
    described = json.loads((tmp_path / "model.stablehlo.json").read_text())
    assert (described["tiling"]["size"], described["tiling"]["overlap"]) == (32, 8)

    stored = json.loads((config.out / "config.json").read_text())
    del stored["network"]["tiling"]  # As in a run from before there were tiles.
    (config.out / "config.json").write_text(json.dumps(stored))
    assert jaxvision.recipe(config, data=sets).spec.tiling is None
