"""Pretrained models by name, with a made-up one on a stand-in for the hub on loopback."""

import hashlib
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import jaxvision
from jaxvision import UserError
from jaxvision.config import FacesConfig
from jaxvision.config.backbones import Published
from jaxvision.config.pretrained import PRETRAINED, Pretrained
from jaxvision.faces import FacesSpec
from jaxvision.models.weights import fetch_weights
from jaxvision.run import Run
from tests.hub import serving

CONTENT = b"7"
PUBLISHED = Published("some/toy", sha256=hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(CONTENT, tmp_path / "hub", monkeypatch) as server:
        yield server


@pytest.fixture
def toy(hub, tmp_path, monkeypatch):
    """Puts "toy" in the table, and lists the files that are converted."""
    converted = []

    def convert_published(path):
        converted.append(path)
        spec = FacesSpec(backbone="tiny", stages=2, image_size=32)
        return spec, spec.build_model(seed=int(path.read_text())), {}

    monkeypatch.setitem(sys.modules, "toy", SimpleNamespace(convert_published=convert_published))
    monkeypatch.setitem(PRETRAINED, "toy", Pretrained("faces", "A toy", "MIT", 1, PUBLISHED, "toy"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return converted


def test_a_name_is_downloaded_and_converted_once_and_stays_a_name(toy, hub, command):
    first, requests = jaxvision.load("toy"), hub.requests
    assert jaxvision.load("toy").fingerprint == first.fingerprint
    assert len(toy) == 1 and hub.requests == requests > 0
    assert first.run.evaluation_folder("data", "test") is None
    config = FacesConfig(out=Path("out"), data="synthetic", init=Path("toy"), align=Path("other"))
    settings = Run.for_training(config).settings
    assert (settings["init"], settings["align"]) == ("toy", str(Path("other").resolve()))
    status, _, error = command("export", "toy")
    assert status == 2 and "give --out" in error
    listed = {row["name"]: row for row in json.loads(command("models", "--json")[1])}
    assert listed["toy"].items() >= {"task": "faces", "licence": "MIT", "megabytes": 1}.items()


def test_a_folder_wins_over_a_name_only_if_it_holds_a_run(toy):
    Path("toy").mkdir()
    assert Run.open("toy").pretrained == "toy"
    Run.new(Path("toy"), "yolo").save()
    assert Run.open("toy").task == "yolo"


def test_other_content_is_refused_and_a_later_download_mends_the_cache(hub):
    hub.content = b"8"
    with pytest.raises(UserError, match="another checksum"):
        fetch_weights(PUBLISHED)
    hub.content = CONTENT
    assert fetch_weights(PUBLISHED).read_bytes() == CONTENT


def test_the_users_folder_comes_first_and_the_checksum_decides(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXVISION_WEIGHTS", str(folder := tmp_path / "weights"))
    (folder / "toy").mkdir(parents=True)
    (folder / "model.safetensors").write_bytes(np.arange(3).tobytes())
    hub.content = b""
    with pytest.raises(UserError, match=r"some/toy/resolve/main/model\.saf.*JAXVISION_WEIGHTS"):
        fetch_weights(PUBLISHED)
    (folder / "toy" / "model.safetensors").write_bytes(CONTENT)
    hub.requests = 0
    assert fetch_weights(PUBLISHED) == folder / "toy" / "model.safetensors"
    assert hub.requests == 0
