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
