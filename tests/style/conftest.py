import numpy as np
import pytest
from PIL import Image

from jaxvision import data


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
