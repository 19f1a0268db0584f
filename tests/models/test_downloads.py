"""Downloads from a stand-in for the hub on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from jaxvision import UserError, models
from jaxvision.config.backbones import Published
from jaxvision.models.weights import Safetensors, fetch_weights

WEIGHTS = safetensors.numpy.save({"w": np.arange(1000, dtype=np.float32)})


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"weights"')
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS[: self.server.bytes_sent])
        # After a cut the line stays dead.
        self.server.bytes_sent = self.server.bytes_sent and 0

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.bytes_sent, address = None, f"http://127.0.0.1:{server.server_port}"
    constants = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in constants.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    switch_off(server)


def switch_off(server):
    server.shutdown()
    server.server_close()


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
