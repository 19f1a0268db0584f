import numpy as np
import pytest

from jaxvision import metrics


@pytest.fixture
def pairs():
    """Laid out as LFW's ten folds are, and rounded so that there are ties."""
    same = np.tile(np.repeat([True, False], 15), 10)
    return (np.random.default_rng(0).normal(5, 1, len(same)) - same).round(1), same


def test_auc_is_the_chance_that_a_same_pair_is_nearer(pairs):
    distances, same = pairs
    nearer = np.sign(distances[~same] - distances[same][:, None])
    assert metrics.roc(distances, same).auc() == pytest.approx((nearer.mean() + 1) / 2)


def test_each_folds_threshold_comes_from_the_other_nine(pairs):
    distances, same = pairs
    expected = []
    for fold in range(10):
        held = np.arange(300) // 30 == fold
        values = np.unique(distances[~held])
        between = (values[1:] + values[:-1]) / 2
        best = max(between, key=lambda t: ((distances <= t) == same)[~held].sum())
        expected.append(((distances <= best) == same)[held].mean())
    np.testing.assert_allclose(metrics.fold_accuracies(distances, same), expected)


def test_rates_on_a_worked_example():
    curve = metrics.roc(np.array([1, 2, 3, 6, 4, 5, 7, 8]), np.arange(8) < 4)
    assert curve.equal_error_rate() == 0.25
    assert [curve.true_accepts_at(rate) for rate in (0.01, 0.49, 0.5)] == [0.75, 0.75, 1]


@pytest.mark.parametrize("rate", [0.001, 0.05, 0.3])
def test_a_threshold_keeps_its_rate_and_gives_up_nothing(pairs, rate):
    distances, same = pairs
    accepted = distances <= metrics.threshold_at(distances, same, rate)
    assert accepted[~same].mean() <= rate
    assert accepted[same].mean() == metrics.roc(distances, same).true_accepts_at(rate)


def test_a_rate_too_low_to_measure_still_parts_separate_distances():
    distances, same = np.array([0.2, 0.4, 5, 6]), np.array([True, True, False, False])
    assert 0.4 < metrics.threshold_at(distances, same, 0.001) < 5


def test_equal_distances_score_as_chance_and_let_nobody_in():
    distances, same = np.zeros(40), np.arange(40) < 20
    assert (
        metrics.roc(distances, same).auc() == metrics.fold_accuracies(distances, same).mean() == 0.5
    )
    assert metrics.threshold_at(distances, same, 0.01) < 0
    assert not metrics.nearest_is_right(np.zeros((2, 2)), np.arange(2), np.arange(2)).any()


def test_open_set_needs_the_right_name_and_a_near_enough_distance():
    distances = np.array([[0.1, 0.9], [0.2, 0.3], [0.9, 0.6], [0.4, 0.9], [0.7, 0.9]])
    found = metrics.open_set(distances, np.array([0, 1, 1, 5, 6]), np.array([0, 1]), 0.5)
    assert found == (pytest.approx(1 / 3), 0.5)
