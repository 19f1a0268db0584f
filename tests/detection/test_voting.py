import numpy as np
import pytest

from jaxvision.detection.predictor import suppress

BOXES = np.float32([[[0, 0, 10, 10], [2, 0, 12, 10], [1, 0, 11, 10], [50, 0, 60, 10]]])
CANDIDATES = BOXES, np.float32([[0.8, 0.4, 0.3, 0.2]]), np.array([[0, 0, 1, 0]])


@pytest.mark.parametrize(("voting", "left"), [(False, 0), (True, 2 / 17)])
def test_a_kept_box_moves_toward_those_of_its_class_that_it_suppressed(voting, left):
    boxes, _, labels = suppress(CANDIDATES, 4, {"iou_threshold": 0.5}, voting)
    assert labels.tolist() == [[0, 1, 0, -1]]
    np.testing.assert_allclose(boxes[0, :3, 0], [left, 1, 50], rtol=1e-5)
