import subprocess
import sys
from contextlib import closing

import chex
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx

from jaxvision import UserError, training
from jaxvision.run import Run
from jaxvision.training.checkpoints import CHECKSUM, read_arrays
from jaxvision.training.saving import Checkpoints
from tests.training import toy


class Mixed(nnx.Module):
    def __init__(self, seed):
        self.network, self.rngs = toy.network(seed), nnx.Rngs(seed)
        self.half = nnx.Variable(jnp.full((2, 3), seed, jnp.bfloat16))
        self.zeros, self.flag = nnx.Variable(jnp.zeros(5)), nnx.Variable(jnp.array(seed > 0))


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    run = Run(folder=tmp_path_factory.mktemp("an odd name?#%20") / "run", task="toy", settings={})
    training.save_imported(run, Mixed(1), {"threshold": 0.25})
    return run.folder


def test_an_imported_model_makes_a_finished_run(imported):
    run = Run.open(imported)
    assert (run.finished, run.steps) == (True, 0)
    assert training.best_figures(imported) == {"threshold": 0.25, "step": 0}
    with pytest.raises(UserError, match="already holds a model"):
        training.save_imported(run, Mixed(2), {})


def test_an_abstract_model_is_filled(imported):
    model = training.restore(imported, nnx.eval_shape(lambda: Mixed(0)))
    chex.assert_trees_all_equal(nnx.state(model), nnx.state(Mixed(1)))


def test_arrays_are_read_as_orbax_reads_them(imported):
    folder = imported / "checkpoints/best/0"
    with ocp.PyTreeCheckpointer() as checkpointer:
        expected = checkpointer.restore(folder / "arrays")
    del expected[CHECKSUM]
    arrays = read_arrays(folder)
    assert arrays.keys() == expected.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, expected[name], strict=True)


def test_restoring_imports_nothing_that_only_training_needs(imported):
    code = (
        "import sys, jaxvision.faces, jaxvision.detection.yolo\n"
        "from jaxvision.training.checkpoints import read_arrays, saved\n"
        "read_arrays(saved(sys.argv[1], 'best')[0]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, imported], text=True).split()
    assert not {"orbax.checkpoint", "grain", "tensorboardX"} & set(modules)


@pytest.mark.parametrize(
    ("images", "scores", "best"),
    [
        (16, [0.52, 0.5], 1),
        (1600, [0.52, 0.5], 0),
        (16, [0.52, 0.48, 0.44], 1),
        (16, [0.5, np.nan], 0),
    ],
)
def test_a_later_checkpoint_wins_within_the_noise(tmp_path, images, scores, best):
    noise = training.Validation(dict, "score", images=images).noise
    for step, score in enumerate(scores):
        with closing(Checkpoints(tmp_path)) as checkpoints:
            checkpoints.save_if_best(step, toy.network(), {"score": score}, "score", noise)
    assert training.best_figures(tmp_path)["step"] == best
