"""The quick mode of the benchmarks."""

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
    checks = ("device", "yolo", "yolo_score", "ops", "yolo_speed")
    options = check_gpu.Options(checks, str(tmp_path / "missing"), tmp_path / "table", quick=True)
    with pytest.raises(SystemExit, match="True"):
        check_gpu.main(options)
    _, _, device, trained, failed, *timed = options.out.read_text().splitlines()
    assert "CPU" in device and "| ap 0." in trained
    assert "FAILED" in failed and "missing" in failed
    assert len(timed) == 8 and not any("FAILED" in row for row in timed)


def test_a_check_that_hangs_is_stopped():
    rows = check_gpu.run_check("yolo", check_gpu.Options(quick=True), deadline=0)
    assert rows == [("yolo", "FAILED: it ran out of time")]
