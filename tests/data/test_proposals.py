import numpy as np
import pytest

from experiments import proposals as experiment
from jaxvision import data
from jaxvision.data import proposals
from jaxvision.errors import UserError
from jaxvision.metrics.proposals import proposal_coverage

SCENES = data.load("synthetic")[:2]


def test_the_order_repeats_and_the_objects_are_found():
    first, second = ([proposals.selective_search(x.image) for x in SCENES] for _ in range(2))
    np.testing.assert_array_equal(np.vstack(first), np.vstack(second))
    coverage = proposal_coverage([x.boxes for x in SCENES], first, 300)
    assert coverage.recall[0] < 0.5 < 0.8 < coverage.recall[-1]


def test_the_cache_follows_the_pixels_and_outlives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    searched, image = [], np.zeros((8, 8, 3), np.uint8)
    monkeypatch.setattr(proposals, "selective_search", lambda x: searched.append(x) or x[0])
    for pixels in (image, image, image + 1, image + 1):
        np.testing.assert_array_equal(proposals.cached_selective_search(pixels), pixels[0])
    assert len(searched) == 2
    for file in tmp_path.rglob("*.npy"):
        file.write_bytes(file.read_bytes()[:20])
    np.testing.assert_array_equal(proposals.cached_selective_search(image), image[0])


def test_a_blank_image_is_one_region_on_its_canvas():
    letterbox = data.Letterbox((10, 20), (64, 64))
    canvas = letterbox.paint(np.zeros((10, 20, 3), np.uint8))
    assert proposals.propose_on_canvas(canvas, letterbox, 2).tolist() == [[0, 16, 64, 48], [0] * 4]


def test_coverage_counts_the_objects_of_images_without_proposals():
    box, nothing = np.array([[0, 0, 10, 10]]), np.zeros((0, 4))
    assert (
        proposal_coverage([box, box, nothing], [box, nothing, box], 2).recall.tolist() == [0.5] * 2
    )
    with pytest.raises(UserError, match="no objects"):
        proposal_coverage([nothing], [box], 2)


def test_the_experiment(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    experiment.main(image_size=96, images=2, out=tmp_path / "chart.png")
    recalls = [float(row.split("|")[2]) for row in capsys.readouterr().out.splitlines()[2:]]
    assert recalls == sorted(recalls)
    assert recalls[-1] > 0
    assert (tmp_path / "chart.png").exists()
