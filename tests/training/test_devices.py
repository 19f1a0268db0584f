import os
import re
import subprocess
from pathlib import Path

import pytest

from jaxvision import backend


def test_a_gpu_that_jax_cannot_see_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "_NVIDIA_DRIVER", driver := tmp_path / "nvidiactl")
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    assert "NVIDIA" not in backend.describe_devices()
    driver.touch()
    assert "cuda12" in backend.describe_devices()
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert "NVIDIA" not in backend.describe_devices()


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_jobs_limit_on_memory_counts(tmp_path, monkeypatch, line, file):
    (limit := tmp_path / file).parent.mkdir(parents=True)
    (own := tmp_path / "own").write_text(line)
    monkeypatch.setattr(backend, "_OWN_GROUPS", own)
    monkeypatch.setattr(backend, "_GROUPS", tmp_path)
    limit.write_text("max\n")
    assert backend.host_bytes.__wrapped__() > 10**8
    limit.write_text("12345\n")
    assert backend.host_bytes.__wrapped__() == 12345


@pytest.mark.parametrize(
    ("banner", "capability", "extras"),
    [
        ("Driver Version: 550.54  CUDA Version: 12.4", "9.0", ["cuda12"]),
        ("KMD Version: 610.43.02  CUDA UMD Version: 13.3", "10.0", ["cuda13"]),
        ("Driver Version: 580.65  CUDA Version: 13.0", "7.0", ["cuda12"]),
        ("No devices were found", "No devices were found", []),
    ],
)
def test_make_installs_the_cuda_that_suits_the_gpu(tmp_path, banner, capability, extras):
    stub = tmp_path / "nvidia-smi"
    stub.write_text(
        f'#!/bin/sh\nif [ -z "$1" ]; then echo "{banner}"; else echo "{capability}"; fi'
    )
    stub.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    plan = subprocess.check_output(
        ["make", "-n", "docs"], cwd=Path(__file__).parents[2], env=environment, text=True
    )
    assert re.findall(r"--extra (\w+)", plan) == extras
