import subprocess
import sys

import chex
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx

from jaxvision import UserError, training
from jaxvision.run import Run
from jaxvision.training.checkpoints import (
    CHECKSUM,
    VERSION,
    read_arrays,
    saved,
    to_arrays,
    weights_of,
)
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
    del expected[CHECKSUM], expected[VERSION]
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
    validation, kept = training.Validation(dict, "score", images=images), None
    for step, score in enumerate(scores, start=1):
        if (stored := validation.as_best({"score": score}, kept)) is not None:
            kept = stored | {"step": step}
    assert kept["step"] == 1 + best


@pytest.mark.parametrize("sign", [1, -1])
def test_no_checkpoint_below_the_start_replaces_it(sign):
    validation = training.Validation(dict, "score", lower_is_better=sign < 0, prefers_last=True)
    kept, steps = {"score": sign * 0.5, "step": 0}, []
    for step, score in enumerate([0.499, 0.9, 0.51, 0.499], start=1):
        if (stored := validation.as_best({"score": sign * score}, kept)) is not None:
            kept = stored | {"step": step}
        steps.append(kept["step"])
    assert steps == [0, 2, 3, 3]


def test_another_layout_of_orbax_is_no_damage(tmp_path):
    import orbax.checkpoint as ocp

    arrays = to_arrays(weights_of(trained := toy.network(seed=1)))
    folder = tmp_path / "checkpoints/best/5/arrays"
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=False)).save(folder, arrays)
    restored = training.restore(tmp_path, toy.network())
    np.testing.assert_array_equal(restored.layers[1].kernel[...], trained.layers[1].kernel[...])


def test_orbaxs_private_metadata_is_not_read(imported):
    (folder := saved(imported, "best")[0]).joinpath("arrays/_METADATA").write_text('{"new": 1}')
    assert read_arrays(folder)
