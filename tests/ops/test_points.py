import numpy as np

from jaxvision.ops.resampling import similarity_transform


def least_squares(source, target):
    rows = [row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, x, y = np.linalg.lstsq(rows, target.ravel())[0]
    return [[a, -b, x], [b, a, y]]


def test_the_similarity_transform_is_the_least_squares_one():
    sources, target = np.random.default_rng(0).uniform(0, 100, (2, 4, 5, 2))
    sources[1], sources[2], sources[3] = target[0] * [-1, 1], 2 * target[0] + 5000, 7
    found = similarity_transform(sources, target[0])
    expected = [least_squares(source, target[0]) for source in sources[:3]]
    np.testing.assert_allclose(found[:3], expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(found[3], np.c_[np.eye(2), target[0].mean(axis=0) - 7], rtol=1e-5)
