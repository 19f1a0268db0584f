import pytest
from PIL import Image

from jaxvision import UserError
from jaxvision.data.backgrounds import refuse_changed_backgrounds
from jaxvision.run import Run


def test_a_run_resumes_only_with_the_backgrounds_that_it_began_with(tmp_path):
    run = Run.new(tmp_path / "run", "localizer")
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    refuse_changed_backgrounds(run, tmp_path)
    refuse_changed_backgrounds(run, tmp_path)
    Image.new("RGB", (8, 8)).save(tmp_path / "b.png")
    with pytest.raises(UserError, match="have changed"):
        refuse_changed_backgrounds(run, tmp_path)
