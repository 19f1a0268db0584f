import numpy as np

from jaxvision.detection.predictor import Detections

BOXES = np.arange(16.0).reshape(4, 4)
FOUND = Detections(BOXES, np.array([0.9, 0.8, 0.5, 0.1]), np.array([1, 0, 1, 1]), ["cat", "dog"])


def test_detections_behave_like_an_array_of_objects():
    assert (len(FOUND), FOUND.names) == (4, ["dog", "cat", "dog", "dog"])
    sure = FOUND[FOUND.scores > 0.6]
    assert (len(sure), sure.names, sure.boxes.tolist()) == (2, ["dog", "cat"], BOXES[:2].tolist())
    assert (FOUND[-1].score, FOUND[1].name) == (0.1, "cat")
    assert [one.name for one in FOUND[2:]] == ["dog", "dog"]
    assert not FOUND[FOUND.scores > 1]
