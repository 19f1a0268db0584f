"""The quick mode of the benchmarks."""

import huggingface_hub.constants
import pytest

from benchmarks import check_gpu
from benchmarks.__main__ import QUICK, main
from tests.marks import slow_unless


@pytest.mark.parametrize("name", slow_unless(QUICK, "nms", "score"))
def test_a_benchmark_prints_a_table(name, capsys):
    main((name,), quick=True)
    header, _, *rows = (line for line in capsys.readouterr().out.splitlines() if "|" in line)
    assert {row.count("|") for row in rows} == {header.count("|")}


def test_the_check_of_a_gpu_goes_on_after_a_failure(tmp_path):
    checks = ("yolo_score", "ops")
    options = check_gpu.Options(checks, str(tmp_path / "missing"), tmp_path / "table", quick=True)
    with pytest.raises(SystemExit, match="True"):
        check_gpu.main(options)
    _, _, failed, *later = options.out.read_text().splitlines()
    assert "FAILED" in failed and "missing" in failed
    assert later and not any("FAILED" in row for row in later)


@pytest.mark.slow
def test_the_check_of_a_gpu_trains_and_times(tmp_path):
    checks = ("device", "yolo", "yolo_score", "ops", "yolo_speed")
    options = check_gpu.Options(checks, str(tmp_path / "missing"), tmp_path / "table", quick=True)
    with pytest.raises(SystemExit, match="True"):
        check_gpu.main(options)
    _, _, device, trained, failed, *timed = options.out.read_text().splitlines()
    assert "CPU" in device and "| ap 0." in trained
    assert "FAILED" in failed and "missing" in failed
    assert len(timed) == 8 and not any("FAILED" in row for row in timed)


def test_detr_is_timed_alone_if_the_peer_would_need_the_network(tmp_path, monkeypatch):
    repository, asked = tmp_path / "models--facebook--detr-resnet-50", []
    (files := repository / "snapshots" / "main").mkdir(parents=True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(check_gpu, "_has_peer", lambda *modules: True)
    monkeypatch.setattr(check_gpu, "_is_at_hand", lambda find_weights: True)
    monkeypatch.setattr(check_gpu.predictors, "detr", lambda _, peer: asked.append(peer) or ())
    for name in ("model.safetensors", "config.json", "preprocessor_config.json"):
        (files / name).touch()
        list(check_gpu.detr_speed(check_gpu.Options()))
    assert asked == [False, False, True]


def test_a_check_that_hangs_is_stopped():
    rows = check_gpu.run_check("yolo", check_gpu.Options(quick=True), deadline=0)
    assert rows == [("yolo", "FAILED: it ran out of time")]


def test_no_timing_hides_the_check_of_a_task():
    assert not check_gpu.VERIFYING.keys() & check_gpu.TIMING.keys()
