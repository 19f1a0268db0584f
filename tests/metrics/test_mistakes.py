"""TIDE's types of error, the confusion matrix, the bootstrap, and COCO's cap."""

import numpy as np
import pytest

from jaxvision.metrics import Found, Truth, coco_scores, mistakes
from jaxvision.metrics.detection import detection_cap


def truth_of(image, boxes, labels, crowd=None):
    boxes, no = np.array(boxes, float).reshape(-1, 4), np.zeros(len(labels), bool)
    areas, crowd = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), no if crowd is None else crowd
    return Truth(np.array(image, int), boxes, np.array(labels, int), areas, np.array(crowd), no)


def square(x, y=0, side=10):
    return [x, y, x + side, y + side]


def in_one_image(objects, detections):
    """Takes rows of (box, label), and of (box, label, score)."""
    truth = truth_of([0] * len(objects), *zip(*objects, strict=True))
    boxes, labels, scores = map(np.array, zip(*detections, strict=True))
    return truth, Found(np.zeros(len(labels), int), boxes.astype(float), labels, scores)


def noisy_scene(seed, images=12, objects=60):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (objects, 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 30, (objects, 2))])
    image, labels = rng.integers(images, size=objects), rng.integers(3, size=objects)
    truth = truth_of(image, boxes, labels, rng.random(objects) < 0.1)
    near = rng.integers(objects, size=3 * objects)
    moved = boxes[near] + rng.uniform(-5, 5, (len(near), 4))
    guessed = np.where(rng.random(len(near)) < 0.8, labels[near], rng.integers(3, size=len(near)))
    return truth, Found(image[near], moved, guessed, rng.random(len(near)))


EACH_KIND = in_one_image(
    [(square(0), 0), (square(20), 0), (square(40), 0), (square(60), 1), (square(80), 1)],
    [
        (square(20), 1, 0.9),
        (square(45), 0, 0.8),
        (square(0, 50), 0, 0.7),
        (square(0), 0, 0.6),
        (square(1), 0, 0.5),
        (square(65), 0, 0.4),
        (square(60), 1, 0.3),
    ],
)


def test_each_type_of_error_is_told_apart():
    diagnosis = mistakes.diagnose(*EACH_KIND)
    names = ["right" if kind < 0 else mistakes.MISTAKES[kind] for kind in diagnosis.kinds]
    assert names == [
        *("wrong_class", "loose_box", "background", "right"),
        *("duplicate", "class_and_box", "right"),
    ]
    assert set(mistakes.count_mistakes(diagnosis).values()) == {1}
    assert mistakes.count_mistakes(diagnosis.above(0.85))["missed"] == 4


@pytest.mark.parametrize("kind", mistakes.MISTAKES)
def test_the_ap_lost_is_what_mending_by_hand_gains(kind):
    truth, found = EACH_KIND
    mended, labels, boxes = truth, found.labels.copy(), found.boxes.copy()
    kept = np.arange(7) != {"background": 2, "duplicate": 4, "class_and_box": 5}.get(kind)
    if kind == "wrong_class":
        labels[0] = 0
    if kind == "loose_box":
        boxes[1] = square(40)
    if kind == "missed":
        mended = Truth(*(column[:4] for column in truth))
    better = Found(*(column[kept] for column in found._replace(labels=labels, boxes=boxes)))
    before, after = (coco_scores(*x, 2).figures["ap50"] for x in (EACH_KIND, (mended, better)))
    lost = mistakes.ap50_lost(mistakes.diagnose(truth, found))
    assert lost[kind] == pytest.approx(after - before)


def test_confusion_has_true_rows_predicted_columns_and_background_last():
    matrix = mistakes.confusion_matrix(mistakes.diagnose(*EACH_KIND), 2)
    assert matrix.tolist() == [[1, 1, 1], [0, 1, 1], [4, 0, 0]]


def test_confusion_counts_every_object_and_detection_once():
    truth, found = noisy_scene(0)
    diagnosis = mistakes.diagnose(truth, found).above(0.4)
    matrix = mistakes.confusion_matrix(diagnosis, 3)
    counted = diagnosis.found.labels[diagnosis.kinds != mistakes.IGNORED]
    assert matrix[:-1].sum(axis=1).tolist() == np.bincount(truth.labels[~truth.crowd]).tolist()
    assert matrix[:, :-1].sum(axis=0).tolist() == np.bincount(counted).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_bootstrap_sample_scores_as_cocos_evaluator_does_on_repeated_images(seed):
    truth, found = noisy_scene(seed)
    drawn = np.random.default_rng(seed).integers(12, size=12)

    def repeated(table):
        rows = [np.flatnonzero(table.image == image) for image in drawn]
        copies = type(table)(*(column[np.concatenate(rows)] for column in table))
        return copies._replace(image=np.repeat(np.arange(12), list(map(len, rows))))

    counts = np.stack([np.ones(12), np.bincount(drawn, minlength=12)], axis=1)
    samples = mistakes.resampled_aps(truth, found, counts)
    for column, data in enumerate([(truth, found), (repeated(truth), repeated(found))]):
        expected = coco_scores(*data, 3).figures
        for name in ("ap", "ap50"):
            assert samples[name][column] == pytest.approx(expected[name])


def test_planted_labelling_errors_are_listed_and_doubtful_detections_are_not():
    objects = [(square(20 * i), 0) for i in range(10)]
    detections = [(square(20 * i), 0, 0.9 - i / 100) for i in range(11)]
    detections[10] = (square(200), 0, 0.95)  # Its label was forgotten.
    objects[1] = (square(20), 1)
    objects[2] = (square(45), 0)
    doubtful = [(square(0, 50), 0, 0.3), (square(60), 1, 0.86)]
    diagnosis = mistakes.diagnose(*in_one_image(objects, detections + doubtful))
    assert diagnosis.found.boxes[mistakes.contradictions(diagnosis), 0].tolist() == [200, 20, 40]


def test_a_model_that_is_mostly_wrong_accuses_no_label():
    guesses = [(square(20 * i), 0, 0.5 + i / 100) for i in range(10)]
    diagnosis = mistakes.diagnose(*in_one_image([(square(0), 0)], guesses))
    assert not len(mistakes.contradictions(diagnosis))


@pytest.mark.parametrize(("count", "cap"), [(100, 100), (2000, 4000)])
def test_perfect_detections_score_1_however_many_there_are(count, cap):
    boxes = [square(20 * (i % 50), 20 * (i // 50)) for i in range(count)]
    truth, found = in_one_image([(x, 0) for x in boxes], [(x, 0, 0.9) for x in boxes])
    scores = coco_scores(truth, found, 1).figures
    assert (scores["ap"], scores["ar100"], detection_cap(truth)) == (1, 100 / count, cap)
    assert mistakes.resampled_aps(truth, found, np.ones((1, 1)))["ap"] == pytest.approx(1)
