"""Two real processes on loopback, with two devices each, against this one with four."""

import os
import subprocess
import sys

import chex
import grain
import numpy as np
import pytest

from benchmarks.processes import free_address
from jaxvision import data
from jaxvision.data.shares import share_of
from jaxvision.training.checkpoints import read_arrays, saved
from jaxvision.training.logs import read_log


def train_in_two(folder, notes, **second_env):
    """Each process's exit status and messages."""
    notes.mkdir()
    command = [sys.executable, "-m", "tests.training.toy_task", "train", "toy"]
    command += ["--data", "synthetic", "--out", folder, "--epochs", "10"]
    command += ["--coordinator", free_address(), "--processes", "2", "--process-id"]
    shared = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "TOY_NOTES": str(notes)}
    processes = [
        subprocess.Popen(
            [*command, str(index)], env=os.environ | shared | env, stderr=subprocess.PIPE, text=True
        )
        for index, env in enumerate([{}, second_env])
    ]
    try:
        messages = [process.communicate(timeout=300)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [process.returncode for process in processes], messages


def test_two_processes_stop_together_and_resume_to_the_result_of_one(tmp_path, train_toy):
    run, alone = tmp_path / "run", tmp_path / "alone"
    statuses, said = train_in_two(run, tmp_path / "killed", TOY_SIGNAL="SIGKILL", TOY_STEP="60")
    assert statuses[0] != 0 and statuses[1] == -9
    assert "the connection to another process broke" in said[0], said[0]
    assert "4 CPU device(s) in 2 processes" in said[0]
    assert "Training on" not in said[1]

    notes = tmp_path / "stopped"
    statuses, said = train_in_two(run, notes, TOY_SIGNAL="SIGTERM", TOY_STEP="80")
    assert statuses == [130, 130], said
    assert "Resuming" in said[0]
    assert saved(run, "latest")[0].name == "90"

    validated = [row["step"] for row in read_log(run) if row["split"] == "val"]
    resumed_from = int(said[0].split(" from step ")[1].split(".")[0])
    assert validated == [25, 50, 75]
    since = sum(step > resumed_from for step in validated)
    assert (notes / "validations").read_text().split() == ["20"] * since
    for index in (0, 1):
        # Half of each batch of 8, with one whole batch to check and a few read ahead.
        read = len((notes / f"read-{index}").read_text().split())
        assert 4 * (90 - resumed_from) <= read <= 4 * (90 - resumed_from + 12)

    for folder in (run, alone):
        assert train_toy("--out", folder, "--epochs", 10)[0] == 0
    together, expected = (read_arrays(saved(folder, "latest")[0]) for folder in (run, alone))
    chex.assert_trees_all_close(together, expected, atol=1e-5)
    losses = ([row.get("loss", 0) for row in read_log(folder)] for folder in (run, alone))
    np.testing.assert_allclose(*losses, atol=1e-5)


@pytest.mark.slow
def test_both_shrink_their_batch_if_one_runs_out_of_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_ROOM", "2")
    statuses, said = train_in_two(tmp_path / "run", tmp_path / "notes", TOY_ROOM="1")
    assert statuses == [0, 0], said
    assert "each step takes 4" in said[0]


@pytest.mark.parametrize(
    "batches",
    [
        data.shuffled_batches([{"x": np.array([i, i])} for i in range(10)], 6, seed=0),
        grain.MapDataset.range(5).map(lambda i: {"x": np.arange(12).reshape(6, 2) + i}),
    ],
)
def test_the_shares_make_up_the_batch(batches):
    shares = [share_of(batches, index, 3)[2:][1]["x"] for index in range(3)]
    np.testing.assert_array_equal(np.stack(shares), batches[3]["x"].reshape(3, 2, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--processes 2", "give --coordinator, --processes and --process-id"),
        ("--coordinator 127.0.0.1 --processes 2 --process-id 0", "must be HOST:PORT"),
        ("--coordinator 127.0.0.1:1 --processes 2 --process-id 2", "must be from 0 to 1"),
    ],
)
def test_a_bad_launch_line_is_refused(tmp_path, train_toy, monkeypatch, options, message):
    monkeypatch.setattr("jax.distributed.initialize", pytest.fail)
    status, _, said = train_toy("--out", tmp_path, *options.split())
    assert (status, message in said) == (2, True)


def test_a_name_that_means_loopback_is_refused(tmp_path, train_toy, monkeypatch):
    monkeypatch.setattr("jax.distributed.initialize", pytest.fail)
    monkeypatch.setattr("socket.gethostbyname", lambda name: "127.0.1.1")
    launch = "--coordinator node0:7700 --processes 2 --process-id 0"
    status, _, said = train_toy("--out", tmp_path, *launch.split())
    assert (status, "here node0 means 127.0.1.1" in said) == (2, True)


def test_no_cluster_is_looked_for_unless_asked(tmp_path, train_toy, monkeypatch):
    asked = []

    def initialize(*arguments, cluster_detection_method, **options):
        asked.append(cluster_detection_method)
        raise ValueError("nobody is there")

    monkeypatch.setattr("jax.distributed.initialize", initialize)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    explicit = "--coordinator 127.0.0.1:1 --processes 2 --process-id 0"
    for options in ("--cluster slurm", explicit):
        status, _, said = train_toy("--out", tmp_path, *options.split())
        assert (status, "cannot join the other processes" in said) == (2, True)
    assert train_toy("--out", tmp_path, "--epochs", 1)[0] == 0
    assert asked == ["slurm", "deactivate"]
