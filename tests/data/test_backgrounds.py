import pytest
from PIL import Image

from jaxvision import UserError
from jaxvision.config import LocalizerConfig
from jaxvision.data.backgrounds import backgrounds_fingerprint
from tests.training.request import request_for


def test_a_run_resumes_only_with_the_backgrounds_that_it_began_with(tmp_path):
    request = request_for(LocalizerConfig(out=tmp_path / "run"))

    def note():
        request.keep_unchanged("backgrounds", backgrounds_fingerprint(tmp_path), "the images have")

    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    note()
    note()
    Image.new("RGB", (8, 8)).save(tmp_path / "b.png")
    with pytest.raises(UserError, match="have changed"):
        note()
