from benchmarks.kills import try_kills
from tests.training import toy_task


def test_a_killed_run_ends_as_one_left_alone(tmp_path):
    arguments = ["train", "toy", "--data", "synthetic", "--epochs", "15"]
    outcome = try_kills(arguments, 3, tmp_path, seed=0, main=toy_task.main)
    assert outcome.kills == 3
    assert outcome.identical == outcome.runs
