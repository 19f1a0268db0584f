"""Every network builds under `nnx.eval_shape`, and under `nnx.vmap` over seeds."""

import jax
import numpy as np
import pytest
from flax import nnx

from jaxvision import models, training
from jaxvision.config.backbones import BACKBONES
from jaxvision.models.faces.facenet import FaceNet
from jaxvision.models.kernels.convolution import convolve
from jaxvision.models.layers import blank
from jaxvision.training.checkpoints import shapes_of
from tests.exchange.untrained import SPECS, write_run

NETWORKS = {
    **{task: spec.build_model for task, spec in SPECS.items()},
    **{
        name: lambda name=name: models.Backbone(name, stages=2, frozen_stages=1, rngs=nnx.Rngs(0))
        for name in BACKBONES
    },
    "facenet": FaceNet,
    "heads": lambda: nnx.List([models.ClassCentres(3, 4, rngs=nnx.Rngs(0)), models.PairHead(4)]),
    "vgg": lambda: models.load_vgg("tiny", ["relu2_1"]),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_it_builds_abstractly(name):
    with blank(True):
        concrete = NETWORKS[name]()
    assert shapes_of(nnx.eval_shape(NETWORKS[name])) == shapes_of(concrete)


def test_vmap_over_seeds_draws_what_each_seed_does():
    def build(seed):
        backbone = models.Backbone("tiny", stages=2, frozen_stages=1, rngs=(rngs := nnx.Rngs(seed)))
        return models.Yolo(backbone, 2, [[(8, 8)]], (8,), width=8, depth=1, rngs=rngs)

    together, alone = (
        nnx.state(nnx.vmap(build)(jax.vmap(jax.random.key)(np.arange(2)))),
        nnx.state(build(1)),
    )
    for both, one in zip(jax.tree.leaves(together), jax.tree.leaves(alone), strict=True):
        np.testing.assert_allclose(both[1], one, rtol=1e-6)


def test_an_abstract_network_with_other_anchors_gets_the_checkpoints(tmp_path):
    write_run("yolo", tmp_path)
    other = type(spec := SPECS["yolo"])(**vars(spec) | {"anchors": (((1, 1), (2, 2)),), "reach": 1})
    model = training.restore(tmp_path, nnx.eval_shape(other.build_model))
    np.testing.assert_array_equal(model.anchors[...], spec.anchors)
    assert model.reach[...] == spec.reach


@pytest.mark.parametrize(("groups", "stride"), [(2, 1), (4, 1), (4, 2)])
def test_a_grouped_convolution_is_one_convolution_for_each_group(groups, stride):
    rng = np.random.default_rng(0)
    x, kernel = rng.random((1, 7, 6, 4), np.float32), rng.random((3, 3, 4 // groups, 4), np.float32)
    parts = zip(np.split(x, groups, -1), np.split(kernel, groups, -1), strict=True)
    expected = np.concatenate([convolve(*part, stride) for part in parts], axis=-1)
    np.testing.assert_allclose(convolve(x, kernel, stride), expected, rtol=1e-5)
