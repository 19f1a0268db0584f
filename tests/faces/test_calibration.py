import numpy as np
import pytest
from scipy.spatial.distance import pdist

from jaxvision import UserError
from jaxvision.faces.calibration import (
    Calibration,
    calibrate,
    for_gallery,
    read_calibration,
    save_calibration,
)
from jaxvision.faces.protocols import every_pair


def strangers(count, seed):
    rows = np.random.default_rng(seed).normal(size=(count, 24)).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("enrolled", [1, 30, 1000, 20000])
def test_the_rate_per_query_holds_as_the_gallery_grows(enrolled):
    """The 44,850 pairs of 300 people cannot show the rate of 1 in 400,000 that the last needs."""
    calibration = calibrate(*every_pair(strangers(300, 0), np.arange(300)), 0.05)
    queries, gallery = strangers(2000, 1), strangers(enrolled, 2)
    nearest = 2 - 2 * (queries @ gallery.T).max(axis=1)
    threshold = calibration.threshold_for(enrolled)
    assert np.mean(nearest <= threshold) < 0.06
    assert threshold > 0.6 * np.quantile(nearest, 0.05), "needlessly strict"


def test_images_under_two_names_do_not_ruin_the_thresholds():
    clean = strangers(300, 0)
    thresholds = [
        calibrate(*every_pair(rows, np.arange(len(rows))), 0.01).threshold_for(1000)
        for rows in (clean, np.vstack([clean, clean[:8]]))
    ]
    assert thresholds[1] == pytest.approx(thresholds[0], rel=0.1)


def test_a_handful_of_pairs_gives_a_cautious_threshold():
    calibration = calibrate(np.array([0.2, 0.4, 2, 3]), np.arange(4) < 2, 0.01)
    assert 0.4 < calibration.threshold_for(1) < 2
    assert calibration.threshold_for(10) == pytest.approx(calibration.threshold / 10)


def test_a_rate_too_low_for_the_pairs_to_show_is_still_kept():
    calibration = calibrate(*every_pair(strangers(40, 0), np.arange(40)), 1e-5)
    distances, _ = every_pair(strangers(1500, 1), np.arange(1500))
    assert np.mean(distances <= calibration.threshold) < 2e-5


def test_a_gallery_whose_people_match_each_other_tightens_the_threshold_or_is_refused():
    calibration = calibrate(*every_pair(strangers(300, 0), np.arange(300)), 0.01)

    def distances(count, seed, camera):
        rows = strangers(count, seed) + camera * np.eye(1, 24)
        return 2 * pdist(rows, "cosine")

    assert all(for_gallery(calibration, distances(n, n, 0)) == calibration for n in range(2, 60))
    assert for_gallery(calibration, distances(3, 1, camera=2)) is None
    own, others = for_gallery(calibration, distances(20, 1, camera=1)), distances(200, 2, camera=1)
    assert np.mean(others <= own.threshold) < 0.03 < 0.5 < np.mean(others <= calibration.threshold)


@pytest.mark.parametrize(
    "spoil", [("1.25", '"far"'), ("threshold", "x"), ("finger", ""), ("}", "")]
)
def test_a_stored_calibration_is_read_back_unless_it_is_damaged(tmp_path, spoil):
    save_calibration(tmp_path, "weights", calibration := Calibration(0.01, 1.25, 0.1))
    assert read_calibration(tmp_path, lambda: "weights", {}) == calibration
    assert read_calibration(tmp_path, lambda: "other weights", {}) is None
    path = tmp_path / "calibration.json"
    path.write_text(path.read_text().replace(*spoil))
    with pytest.raises(UserError, match="damaged; delete it"):
        read_calibration(tmp_path, lambda: "weights", {})
