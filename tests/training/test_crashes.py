import dataclasses
import resource
import shutil
import signal
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import chex
import numpy as np
import pytest
from flax import nnx

from jaxvision import UserError, training
from jaxvision.config import YoloConfig
from jaxvision.run import Run
from jaxvision.training.checkpoints import read_arrays, saved
from jaxvision.training.guards import locked, stop_requests
from jaxvision.training.logs import read_log
from jaxvision.training.saving import Checkpoints
from tests.exchange.untrained import SPECS
from tests.training import toy

STEPS = 6


def final(folder):
    return read_arrays(saved(folder, "latest")[0])


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    toy.fit(folder := tmp_path_factory.mktemp("straight"), STEPS)
    return final(folder)


@pytest.fixture(scope="module")
def stopped_twice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    for step in (2, 4):
        with pytest.raises(KeyboardInterrupt):
            toy.fit(folder, STEPS, stop_after=step)
    return folder


@pytest.fixture
def run(stopped_twice, tmp_path):
    return shutil.copytree(stopped_twice, tmp_path / "run")


def files_of(checkpoint):
    return [path for path in checkpoint.rglob("*") if path.is_file()]


def cut_short(checkpoint):
    for path in files_of(checkpoint):
        path.write_bytes(path.read_bytes()[:40])


def empty(checkpoint):
    shutil.rmtree(checkpoint)
    checkpoint.mkdir()


@pytest.mark.parametrize("spoil", [cut_short, empty])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, straight, capsys, spoil):
    spoil(run / "checkpoints/latest/4")
    with (run / "metrics.jsonl").open("ab") as file:
        file.write(b'\0\0\xff\n{"step": 5, "spl')
    toy.fit(run, STEPS)
    said = capsys.readouterr().err
    assert "latest/4: the checkpoint is damaged" in said
    assert "Using the one before, from step 2" in said
    assert (run / "checkpoints/damaged-latest-4").is_dir()
    assert [row["step"] for row in read_log(run)] == [2, 6]
    chex.assert_trees_all_equal(final(run), straight)


def test_with_no_whole_checkpoint_nothing_is_touched(run):
    for checkpoint in saved(run, "latest"):
        cut_short(checkpoint)
    before = {path: path.read_bytes() for path in files_of(run)}
    with pytest.raises(UserError, match="no earlier one is whole"):
        toy.fit(run, STEPS)
    assert {path: path.read_bytes() for path in files_of(run)} == before


def test_a_damaged_best_checkpoint_is_replaced_on_resuming(run, capsys):
    (run / "checkpoints/best/3").mkdir()
    with pytest.raises(UserError, match="best/3: the checkpoint is damaged"):
        training.restore(run, toy.network())
    toy.fit(run, STEPS)
    assert "A later validation will take its place" in capsys.readouterr().err
    assert training.best_figures(run) == {"step": STEPS}


def test_the_training_command_mends_a_finished_run(tmp_path, train_toy):
    assert train_toy("--out", tmp_path, "--epochs", 1)[0] == 0
    before = read_arrays(best := saved(tmp_path, "best")[0])
    cut_short(best)
    with pytest.raises(UserError, match="the training command makes it anew"):
        training.restore(tmp_path, toy.network())
    assert train_toy("--out", tmp_path, "--epochs", 1)[0] == 0
    chex.assert_trees_all_equal(read_arrays(best), before)
    assert "already finished" in train_toy("--out", tmp_path, "--epochs", 1)[2]


def test_a_resume_needs_neither_the_pretrained_file_nor_the_earlier_run(tmp_path):
    (tmp_path / "checkpoints/latest/5").mkdir(parents=True)
    for start in ("weights", "init"):
        config = YoloConfig(out=tmp_path, **{start: tmp_path / "deleted"})
        request = training.Request(
            config=config, run=Run(folder=tmp_path, task="yolo", settings={}), from_config=True
        )
        parts = {"loss_fn": None, "batches": None, "steps_per_epoch": 1, "summary": ""}
        spec = dataclasses.replace(SPECS["yolo"], backbone="resnet18")
        assert (
            request.recipe(spec, SimpleNamespace(learning_rate=1), **parts).model.num_classes == 3
        )


def test_a_second_ctrl_c_quits_at_once(request):
    # A shell starts background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with stop_requests() as stop:
        signal.raise_signal(signal.SIGINT)
        assert stop.is_set()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("option", ["--out", "--weights"])
def test_a_path_that_is_not_utf8_gets_one_line(tmp_path, train_toy, option):
    status, _, said = train_toy("--out", tmp_path, option, tmp_path / "caf\udce9")
    assert (status, said.count("\n"), "UTF-8" in said) == (2, 1, True)


@contextmanager
def files_limited_to(size):
    """The system then refuses writes as on a full disk, to Python and to TensorStore alike."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def large_model():
    return nnx.Dict(weights=nnx.Param(np.random.default_rng(0).random(1 << 20, np.float32)))


def test_a_disk_too_full_for_a_checkpoint(run, straight, large_model):
    with (
        files_limited_to(1 << 20),
        pytest.raises(UserError, match=r"run: cannot write: .* the same command resumes"),
        locked(run),
        closing(Checkpoints(run)) as checkpoints,
    ):
        checkpoints.save_best(5, large_model, {})
    toy.fit(run, STEPS)
    chex.assert_trees_all_equal(final(run), straight)
    assert [path.name for path in (run / "checkpoints/best").iterdir()] == ["6"]


def test_a_changed_byte_among_the_weights_is_noticed(tmp_path, large_model):
    training.save_imported(Run.new(tmp_path, "toy"), large_model, {})
    largest = max(files_of(tmp_path), key=lambda path: path.stat().st_size)
    stored = bytearray(largest.read_bytes())
    stored[len(stored) // 2] ^= 1
    largest.write_bytes(stored)
    with pytest.raises(UserError, match="the checkpoint is damaged"):
        training.restore(tmp_path, large_model)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_disk_too_full_for_the_log(run):
    (run / ".metrics.jsonl.draft").symlink_to("/dev/full")
    with pytest.raises(UserError, match="run: cannot write: No space left on device"):
        toy.fit(run, STEPS)
    (run / ".metrics.jsonl.draft").unlink()
    assert [row["step"] for row in read_log(run)] == [2, 4]


def test_a_run_that_changed_since_it_was_opened_is_not_overwritten(tmp_path):
    first, second = (Run.new(tmp_path, task) for task in ("yolo", "faces"))
    first.save()
    with pytest.raises(UserError, match="another process has used this folder"):
        second.save()
    assert Run.open(tmp_path).task == "yolo"
