"""The two ways of sliding a classifier, against crops cut in a plain loop."""

from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx

from jaxvision import UserError
from jaxvision.models.layers import ConvNorm, random_kernel
from jaxvision.models.sliding import (
    SlidingClassifier,
    dense_to_convolutions,
    flatten,
    window_classifier,
)

RNGS = nnx.Rngs(0)


def random(_, shape, __):
    return random_kernel(RNGS, shape)[...]


RANDOM = {"kernel_init": random, "bias_init": random, "rngs": RNGS}


@pytest.fixture(scope="module")
def textbook():
    """14 x 14 x 3 to 10 x 10 x 16, 5 x 5 x 16, 400, 400 and 4."""
    return nnx.Sequential(
        nnx.Conv(3, 16, (5, 5), padding="VALID", **RANDOM),
        jax.nn.relu,
        partial(nnx.max_pool, window_shape=(2, 2), strides=(2, 2)),
        flatten,
        nnx.Linear(400, 400, **RANDOM),
        jax.nn.relu,
        nnx.Linear(400, 400, **RANDOM),
        jax.nn.relu,
        nnx.Linear(400, 4, **RANDOM),
        jax.nn.softmax,
    )


def noise(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 3), np.float32)


@pytest.fixture(scope="module")
def one_by_one(textbook):
    classify = jax.jit(lambda crop: textbook(crop[None])[0])

    def slide(image, stride):
        rows, columns = (range(0, side - 13, stride) for side in image.shape[:2])
        return np.array([[classify(image[y : y + 14, x : x + 14]) for x in columns] for y in rows])

    return slide


def test_dense_layers_become_the_textbook_s_kernels(textbook):
    layers = dense_to_convolutions(textbook, (14, 14, 3)).layers
    kernels = [layer.kernel.shape for layer in layers if hasattr(layer, "kernel")]
    assert kernels[1:] == [(5, 5, 16, 400), (1, 1, 400, 400), (1, 1, 400, 4)]


@pytest.mark.parametrize(("side", "windows"), [(14, 1), (16, 2), (28, 8)])
def test_one_pass_equals_the_crops(textbook, one_by_one, side, windows):
    images, network = noise(1, side, side), dense_to_convolutions(textbook, (14, 14, 3))
    outputs = jax.jit(lambda images: network(images))(images)
    assert outputs.shape == (1, windows, windows, 4)
    np.testing.assert_allclose(outputs[0], one_by_one(images[0], 2), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "stride"),
    [("convolutional", 1), ("convolutional", 3), ("convolutional", 4), ("window_by_window", 3)],
)
def test_any_stride_equals_the_crops(textbook, one_by_one, form, stride):
    images = noise(2, 21, 25)
    slide = getattr(SlidingClassifier(textbook, window=14), form)
    expected = [one_by_one(image, stride) for image in images]
    np.testing.assert_allclose(jax.jit(lambda x: slide(x, stride))(images), expected, atol=1e-5)


@pytest.mark.parametrize("form", ["convolutional", "window_by_window"])
def test_what_cannot_slide_is_named(textbook, form):
    slide = getattr(SlidingClassifier(textbook, window=14), form)
    with pytest.raises(UserError, match="30 x 13 is smaller than the window of 14 x 14"):
        slide(noise(1, 13, 30), 2)
    with pytest.raises(UserError, match="stride is a whole number"):
        slide(noise(1, 14, 14), 0)


def test_nested_layers_are_converted_too(textbook):
    layers = list(textbook.layers)
    nested = nnx.Sequential(*layers[:3], nnx.Sequential(*layers[3:]))
    assert SlidingClassifier(nested, window=14).stride == 2


@pytest.mark.parametrize(
    ("build", "fault"),
    [
        (lambda: nnx.Conv(3, 16, (5, 5), padding="SAME", **RANDOM), "pads"),
        (lambda: nnx.Conv(3, 16, (5, 5), padding="CIRCULAR", **RANDOM), "pads"),
        (lambda: ConvNorm(3, 16, rngs=RNGS), "pads"),
        (lambda: nnx.GroupNorm(3, num_groups=1, rngs=RNGS), "normalises"),
        (lambda: lambda x: x.mean(axis=(1, 2)), "reduces"),
        (lambda: lambda x: 2 * flatten(x), "reduces"),
    ],
)
def test_a_network_whose_forms_would_differ_is_refused(build, fault):
    with pytest.raises(UserError, match=f"layer 1 {fault}"):
        dense_to_convolutions(nnx.Sequential(jax.nn.relu, build()), (14, 14, 3))


@pytest.mark.parametrize("window", [32, 48, 64])
def test_the_default_classifier_slides_by_an_eighth(window):
    assert window_classifier(3, window, rngs=RNGS).stride == window // 8
