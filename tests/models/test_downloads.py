"""Downloads from a stand-in for the hub on loopback."""

import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from jaxvision import UserError, models
from jaxvision.config.backbones import Published
from jaxvision.models.weights import Safetensors, fetch_weights
from tests.hub import serving, switch_off

WEIGHTS = safetensors.numpy.save({"w": np.arange(1000, dtype=np.float32)})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with serving(WEIGHTS, tmp_path, monkeypatch) as server:
        yield server


def test_a_download_cut_short_leaves_nothing_that_passes_for_weights(hub):
    hub.bytes_sent = 500
    with pytest.raises(UserError, match=r"some/network: cannot download .* --weights"):
        fetch_weights(Published("some/network"))
    hub.bytes_sent = None
    assert Safetensors(fetch_weights(Published("some/network")))["w"][-1] == 999


def test_without_a_network_only_new_weights_are_missed(hub):
    path = fetch_weights(Published("some/network"))
    switch_off(hub)
    assert fetch_weights(Published("some/network")) == path
    with pytest.raises(UserError, match="another/network: cannot download"):
        fetch_weights(Published("another/network"))


def test_a_file_cut_short_is_named(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(WEIGHTS[:500])
    with pytest.raises(UserError, match=r"cut\.safetensors: not the safetensors weights"):
        models.Backbone(
            "resnet18", stages=1, weights=tmp_path / "cut.safetensors", rngs=nnx.Rngs(0)
        )
