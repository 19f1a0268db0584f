import itertools
import subprocess
import sys
from types import SimpleNamespace

import chex
import filelock
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from tensorboardX.proto.event_pb2 import Event

from jaxvision import UserError, training
from jaxvision.training import loop
from jaxvision.training.logs import read_log
from tests.training import toy


def leaves(state):
    return jax.device_get(jax.tree.leaves(state))


def scoring(score):
    return training.Validation(lambda model: {"score": score}, "score")


def test_resuming_in_a_new_process_is_exact(tmp_path):
    straight = toy.fit(tmp_path / "straight")
    with pytest.raises(KeyboardInterrupt):
        toy.fit(tmp_path / "resumed", stop_after=2)
    assert [path.name for path in (tmp_path / "resumed/checkpoints/latest").iterdir()] == ["2"]
    subprocess.run([sys.executable, "-m", "tests.training.toy", tmp_path / "resumed"], check=True)
    chex.assert_trees_all_equal(leaves(toy.fit(tmp_path / "resumed")), leaves(straight))


def test_the_best_checkpoint_outlives_a_resume(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        toy.fit(tmp_path, 50, stop_after=30, validation=scoring(0.6))
    at_stop = training.restore(tmp_path, toy.network(1))
    final = toy.fit(tmp_path, 50, validation=scoring(0.1))
    assert training.best_figures(tmp_path) == {"score": 0.6, "step": 25}
    best, latest = (training.restore(tmp_path, toy.network(1), which=w) for w in ("best", "latest"))
    chex.assert_trees_all_equal(nnx.state(best), nnx.state(at_stop))
    np.testing.assert_array_equal(latest(toy.EXAMPLES), final.model()(toy.EXAMPLES))
    assert not np.allclose(latest(toy.EXAMPLES), best(toy.EXAMPLES))


@pytest.mark.parametrize("devices", [1, 2])
def test_a_run_moves_to_another_number_of_devices(tmp_path, devices):
    with pytest.raises(KeyboardInterrupt):
        toy.fit(tmp_path / "moved", devices=4, stop_after=2)
    moved, straight = toy.fit(tmp_path / "moved", devices=devices), toy.fit(tmp_path / "straight")
    chex.assert_trees_all_close(leaves(moved), leaves(straight), atol=1e-5)
    assert training.restore(tmp_path / "moved", toy.network()).layers[1].kernel.shape == (3, 2)


def test_a_restored_model_does_not_depend_on_its_batch(tmp_path):
    toy.fit(tmp_path)
    model = training.restore(tmp_path, toy.network())
    before = jax.device_get(nnx.to_pure_dict(nnx.state(model)))
    np.testing.assert_allclose(model(toy.EXAMPLES[:1]), model(toy.EXAMPLES)[:1], atol=1e-6)
    chex.assert_trees_all_equal(nnx.to_pure_dict(nnx.state(model)), before)
    with pytest.raises(UserError, match="another model"):
        training.restore(tmp_path, nnx.Linear(3, 2, rngs=nnx.Rngs(0)))


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        toy.fit(tmp_path, stop_after=2)
    with pytest.raises(UserError, match=r"step 3: the loss .* is not finite"):
        toy.fit(tmp_path, loss=lambda *arguments: jnp.log(-toy.loss_fn(*arguments)), checked=True)
    chex.assert_tree_all_finite(
        nnx.state(training.restore(tmp_path, toy.network(), which="latest"))
    )
    assert int(toy.fit(tmp_path).step) == 4


def test_a_line_search_gives_the_same_on_four_devices():
    optimizer, results = optax.lbfgs(), []
    for count in (1, 4):
        step = training.make_step(toy.loss_fn, optimizer, devices=jax.devices()[:count])
        state, first = step(training.init_state(toy.network(), optimizer), toy.EXAMPLES)
        state, second = step(state, toy.EXAMPLES)
        assert second["loss"] < first["loss"]
        results.append(jax.device_get(state.params))
    chex.assert_trees_all_close(*results, atol=1e-4)


def test_a_timed_run_fixes_its_steps_and_reaches_them(tmp_path):
    clock, stored = Stopwatch(), []

    def tick(step, metrics):
        clock.elapsed += 1

    budget = training.Budget(seconds=8, clock=clock, on_change=stored.append)
    state = toy.fit(tmp_path, budget=budget, watch=tick)
    assert int(state.step) == stored[-1] == read_log(tmp_path)[-1]["step"]
    assert training.best_figures(tmp_path)["step"] == stored[-1]


def events(folder):
    (path,) = folder.glob("tensorboard/events*")
    records = path.read_bytes()
    while records:
        length = int.from_bytes(records[:8], "little")
        yield Event.FromString(records[12 : 12 + length])
        records = records[16 + length :]


def test_logs_agree_and_the_loss_falls(tmp_path):
    toy.fit(tmp_path, 40, validation=scoring(0.5))
    rows = [row for row in read_log(tmp_path) if row["split"] == "train"]
    assert [row["step"] for row in rows] == [10, 20, 30, 40]
    assert rows[-1]["loss"] < rows[0]["loss"] * 0.8
    values = [v for event in events(tmp_path) for v in event.summary.value if v.tag == "train/loss"]
    assert [v.simple_value for v in values] == pytest.approx([row["loss"] for row in rows])
    assert (tmp_path / "curves.png").stat().st_size > 10_000


def test_the_wait_for_input_is_logged(tmp_path, monkeypatch):
    def slowly(batches, start):
        for index in itertools.count():
            now[0] += 3
            yield batches[index]

    def block(metrics):
        now[0] += 1

    now = [0.0]
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(loop, "feed", slowly)
    monkeypatch.setattr(jax, "block_until_ready", block)
    toy.fit(tmp_path)
    (row,) = read_log(tmp_path)
    assert (row["input_wait"], row["images_per_second"]) == (0.75, 2)


def test_a_folder_in_use_is_refused(tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="another process"):
        toy.fit(tmp_path)


class Stopwatch:
    elapsed = 0.0


@pytest.mark.parametrize(
    "pace",
    [lambda step: 0.1, lambda step: 0.1 + 0.1 * (step > 99), lambda step: 0.2 - 0.1 * (step > 99)],
)
def test_a_timed_run_uses_its_time_as_the_machine_slows_or_quickens(pace):
    clock, stored = Stopwatch(), []
    budget = training.Budget(seconds=100, clock=clock, on_change=stored.append)
    for done in itertools.count(1):
        seconds = 10 if done == 1 else pace(done)
        clock.elapsed += seconds
        budget.note_step(seconds)
        budget.settle(budget.affordable(done, validation_cost=0))
        if done == 200:
            budget.note_validation(0)
        if done == budget.steps:
            break
    assert 94 < clock.elapsed < 97
    assert stored[-1] == done


def test_the_program_leaves_an_installed_pytorch_unloaded(tmp_path):
    (tmp_path / "torch.py").write_text("print('loaded'); Tensor = None")
    code = (
        "import pathlib; from jaxvision.training.logs import Log\n"
        "from jaxvision.__main__ import _set_up_for_training; _set_up_for_training()\n"
        "Log(pathlib.Path(), 0).close(); print('logged')"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.split() == ["logged"]
