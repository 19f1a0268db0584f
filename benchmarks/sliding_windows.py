"""One convolutional pass of the default classifier, against the same windows as batches of crops.

    python -m benchmarks sliding_windows

The stride is an eighth of the window. Ready-cut crops get the batch size that suits them best, and
cutting them is not counted. `window_by_window` cuts them as it goes.
"""

from collections.abc import Iterator

import jax
import numpy as np
from flax import nnx
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.timing import Row, Timing, time_calls
from jaxvision.config.detection import SlidingWindowConfig
from jaxvision.models.sliding import SlidingClassifier, window_classifier


def time_crops(classifier: SlidingClassifier, image: np.ndarray, batch_size: int) -> Timing:
    """The crops that fill up the last batch are taken off the time."""
    window, stride = classifier.window, classifier.stride
    crops = sliding_window_view(image, (window, window, 3))[::stride, ::stride]
    crops = crops.reshape(-1, window, window, 3)
    count = -(-len(crops) // batch_size)
    batches = jax.device_put(list(np.resize(crops, (count, batch_size, *crops.shape[1:]))))
    classify = jax.jit(lambda crops: classifier(crops))
    timing = time_calls(lambda: [classify(batch) for batch in batches])
    seconds = timing.steady * len(crops) / (count * batch_size)
    return timing._replace(steady=seconds, result=np.concatenate(timing.result)[: len(crops)])


def compare(classifier: SlidingClassifier, size: tuple, batch_sizes: list[int]) -> Iterator[Row]:
    images = np.random.default_rng(0).uniform(0, 255, (1, *size, 3)).astype(np.float32)
    in_one_pass = jax.jit(lambda images: classifier.convolutional(images, classifier.stride))
    one_by_one = jax.jit(lambda images: classifier.window_by_window(images, classifier.stride))
    ours = time_calls(lambda: in_one_pass(images))
    batched = [time_crops(classifier, images[0], batch_size) for batch_size in batch_sizes]
    others = {
        "ready-cut crops": min(batched, key=lambda timing: timing.steady),
        "`window_by_window`": time_calls(lambda: one_by_one(images)),
    }
    work = f"`convolutional` {size[1]} x {size[0]}, {np.prod(ours.result.shape[:3]):,} windows"
    tolerance = 1e-4 if jax.default_backend() == "cpu" else 0.1
    for name, other in others.items():
        np.testing.assert_allclose(np.ravel(ours.result), np.ravel(other.result), atol=tolerance)
        yield Row(work, ours, other, name)


def rows(quick: bool) -> Iterator[Row]:
    classifier = window_classifier(3, SlidingWindowConfig.window, rngs=nnx.Rngs(0))
    classifier.eval()
    for size in [(54, 60)] if quick else [(192, 256), (480, 640)]:
        yield from compare(classifier, size, [6] if quick else [32, 128, 512])
