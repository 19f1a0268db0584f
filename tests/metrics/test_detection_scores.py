import json

import numpy as np
import pytest

from jaxvision import metrics
from tests import plain
from tests.plain import B, random_boxes


@pytest.fixture
def score(tmp_path, command):
    def run(annotations, detections, images=(1,)):
        notes = [{"id": i, "image_id": 1, "category_id": 1} | a for i, a in enumerate(annotations)]
        truth = {
            "images": [{"id": i, "width": 100, "height": 100} for i in images],
            "annotations": notes,
            "categories": [{"id": 1, "name": "cat"}],
        }
        results = [
            {"image_id": i, "category_id": 1, "bbox": b, "score": s} for i, b, s in detections
        ]
        (tmp_path / "truth.json").write_text(json.dumps(truth))
        (tmp_path / "results.json").write_text(json.dumps(results))
        status, out, err = command(
            "score", tmp_path / "truth.json", tmp_path / "results.json", "--json"
        )
        return json.loads(out) if status == 0 else err

    return run


def test_detections_inside_a_crowd_are_ignored(score):
    truth = [{"bbox": B}, {"bbox": [50, 50, 50, 50], "iscrowd": 1}]
    figures = score(truth, [(1, [60, 60, 10, 10], 0.9), (1, [80, 80, 10, 10], 0.8), (1, B, 0.7)])
    assert (figures["ap"], figures["voc_ap"]) == pytest.approx((1, 1))


def test_detections_on_an_empty_image_cost(score):
    figures = score([{"bbox": B}], [(1, B, 0.6), (2, B, 0.9)], images=(1, 2))
    assert (figures["ap"], figures["voc_ap"]) == pytest.approx((0.5, 0.5))


def test_an_image_without_detections_counts(score):
    figures = score([{"bbox": B}, {"bbox": B, "image_id": 2}], [(1, B, 0.6)], images=(1, 2))
    found = [figures[name] for name in ("ar100", "ap", "voc_ap", "voc_ap11")]
    assert found == pytest.approx([0.5, 51 / 101, 0.5, 6 / 11])


def test_no_detections_and_no_truth(score):
    figures = score([{"bbox": B}], [])
    assert [figures[name] for name in ("ap", "ar100", "voc_ap", "ap_large")] == [0, 0, 0, None]
    assert score([], [(1, B, 0.5)])["ap"] is None


def test_annotation_id_zero(score):
    assert score([{"bbox": B, "id": 0}], [(1, B, 0.6)])["ap"] == pytest.approx(1)


def test_a_result_for_an_unknown_image_is_named(score):
    assert "results.json: results[1]: there is no labelled image with id 7" in score(
        [{"bbox": B}], [(1, B, 0.5), (7, B, 0.5)]
    )


def test_the_coco_reference(real_data, command):
    folder = real_data / "coco_eval"
    results = folder / "instances_val2014_fakebbox100_results.json"
    figures = json.loads(
        command("score", folder / "instances_val2014_100.json", results, "--json")[1]
    )
    expected = json.loads((folder / "expected_bbox_stats.json").read_text())
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def plain_voc(truth, found, label):
    taken, hits = set(), []
    for d in (d for d in np.argsort(-found.scores) if found.labels[d] == label):
        near = np.flatnonzero((truth.image == found.image[d]) & (truth.labels == label))
        overlap, best = max(
            ((plain.iou(found.boxes[d], truth.boxes[t]), t) for t in near), default=(0, 0)
        )
        if overlap < 0.5:
            hits.append(False)
        elif not truth.difficult[best]:
            hits.append(best not in taken)
            taken.add(best)
    wanted = ((truth.labels == label) & ~truth.difficult).sum()
    points = [(sum(hits[:n]) / wanted, sum(hits[:n]) / n) for n in range(1, len(hits) + 1)]

    def best_precision(recall):
        return max((p for r, p in points if r >= recall - 1e-12), default=0)

    all_point = np.mean([best_precision(n / wanted) for n in range(1, wanted + 1)])
    return all_point, np.mean([best_precision(n / 10) for n in range(11)])


@pytest.mark.parametrize("seed", range(3))
def test_voc_ap_equals_the_plain_loop(seed):
    rng = np.random.default_rng(seed)
    image, boxes, labels = rng.integers(0, 5, 40), random_boxes(rng, 40), rng.integers(0, 2, 40)
    truth = metrics.Truth(image, boxes, labels, None, np.zeros(40, bool), rng.random(40) < 0.2)
    near = rng.integers(0, 40, 90)
    moved = boxes[near] + np.tile(rng.normal(0, 3, (90, 2)), 2)
    found = metrics.Found(image[near], moved, labels[near], rng.random(90))
    matches = metrics.match_detections(truth, found)
    for label in range(2):
        ours = [metrics.voc_ap(matches, label, eleven_point=eleven) for eleven in (False, True)]
        assert ours == pytest.approx(plain_voc(truth, found, label))


def test_the_threshold_parts_the_hits_from_the_rest():
    scores, hit = np.array([0.9, 0.8, 0.6, 0.2, 0.1]), np.array([1, 0, 1, 0, 0], bool)
    matches = metrics.Matches(scores, np.zeros(5), hit, wanted=np.zeros(2))
    assert metrics.best_f1_threshold(matches) == pytest.approx(0.4)
    assert metrics.best_f1_threshold(matches._replace(hit=np.zeros(5, bool))) is None
