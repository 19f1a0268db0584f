import jax
import numpy as np

from jaxvision.losses.detection import rcnn_loss

LOGITS = np.log(np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1], [0.1, 0.1, 0.8]], np.float32))
DELTAS = np.array([[2, -0.05, 0, 0], [1, 1, 1, 1], [5, 5, 5, 5]], np.float32)
LABELS, TARGETS = np.array([2, 0, -1]), np.zeros((3, 4), np.float32)


def test_a_worked_example():
    terms = rcnn_loss(LOGITS, DELTAS, LABELS, TARGETS)
    np.testing.assert_allclose(terms, [-np.log(0.5 * 0.6), 2 - 1 / 18 + 4.5 * 0.05**2], rtol=1e-5)
    graded = rcnn_loss(LOGITS, DELTAS, LABELS, TARGETS, np.full(3, 0.75, np.float32))
    np.testing.assert_allclose(graded.classes, -np.log(0.5**0.75 * 0.2**0.25 * 0.6), rtol=1e-5)


def test_padding_gets_no_gradient_and_background_none_for_its_box():
    logits, deltas = jax.grad(lambda x: sum(rcnn_loss(*x, LABELS, TARGETS)))((LOGITS, DELTAS))
    assert logits.any(axis=1).tolist() == [True, True, False]
    assert deltas.any(axis=1).tolist() == [True, False, False]
