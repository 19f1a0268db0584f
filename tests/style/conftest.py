import shutil

import numpy as np
import pytest
from PIL import Image

import jaxvision
from jaxvision import data
from jaxvision.config.style import StyleConfig


@pytest.fixture(scope="session")
def scenes():
    """Photographs of 32 x 24 pixels."""
    return [data.read_image(e.image, size=(24, 32)) for e in data.load("synthetic", "test")[:6]]


@pytest.fixture(scope="session")
def stripes():
    """A painting of red and yellow diagonals, in the shape of the scenes."""
    on = np.add(*np.indices((24, 32))) // 3 % 2
    return np.array([[200, 20, 20], [250, 220, 40]], np.uint8)[on]


@pytest.fixture
def folder(tmp_path, monkeypatch, scenes, stripes):
    """The working directory, with photo.png, painting.png and a folder of photos."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    pictures = {f"photos/{index}.png": scene for index, scene in enumerate(scenes)}
    for name, picture in (pictures | {"photo.png": scenes[0], "painting.png": stripes}).items():
        Image.fromarray(picture).save(name)
    return tmp_path


@pytest.fixture(scope="session")
def run(tmp_path_factory, scenes, stripes):
    """A trained run whose photographs and painting are gone."""
    inputs, out = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("runs") / "run"
    (inputs / "photos").mkdir()
    for index, scene in enumerate(scenes):
        Image.fromarray(scene).save(inputs / "photos" / f"{index}.png")
    Image.fromarray(stripes).save(inputs / "painting.png")
    settings = {"backbone": "tiny", "image_size": 24, "epochs": 50}
    photos, painting = str(inputs / "photos"), inputs / "painting.png"
    jaxvision.train(StyleConfig(data=photos, style=(painting,), out=out, **settings))
    shutil.rmtree(inputs)
    return out
