import numpy as np

from jaxvision.style.descent import AugmentedLagrangian


def test_a_steady_error_is_seen_in_part_at_first_and_whole_in_the_end():
    rng = np.random.default_rng(0)
    features = rng.random((200, 16), np.float32)  # Their mean makes one direction stiff.
    target = features.T @ features / 200
    gram, multiplier = 1.1 * target, np.zeros_like(target)
    lagrangian = AugmentedLagrangian.of(target)
    first, multiplier = lagrangian.target(gram, target, multiplier)
    assert np.linalg.norm(gram - first) < 0.2 * np.linalg.norm(gram - target)
    for _ in range(500):
        last, multiplier = lagrangian.target(gram, target, multiplier)
    np.testing.assert_allclose(last, target, atol=1e-4)
