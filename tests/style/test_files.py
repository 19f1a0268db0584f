import os
import signal

import numpy as np
import pytest
from PIL import ExifTags, Image

from jaxvision import data
from jaxvision.config.style import StylizeConfig
from jaxvision.style import Stylizer
from jaxvision.style.files import Recording

QUICK = ("--backbone", "tiny", "--steps", 12)


def test_the_image_and_its_records_are_written(folder, command, scenes, stripes):
    records = ("--snapshots", "steps", "--gif", "a.gif", "--plot", "costs.png", "--every", 5)
    status, output, _ = command(
        "stylize", "photo.png", "painting.png", "--out", "new/o.png", *QUICK, *records
    )
    assert (status, output) == (0, "")
    expected = Stylizer([stripes], StylizeConfig(backbone="tiny", steps=12))(scenes[0])
    np.testing.assert_array_equal(data.read_image("new/o.png"), expected)
    assert sorted(path.stem[-2:] for path in folder.glob("steps/*.png")) == ["05", "10"]
    with Image.open("a.gif") as animation:
        assert (animation.n_frames, animation.size) == (3, (32, 24))
    assert data.read_image("costs.png").std() > 0


def test_a_folder_is_spread_over_the_devices(folder, command, scenes, stripes, monkeypatch):
    """Five photographs on four devices, each as it would come out alone."""
    (folder / "photos" / "5.png").unlink()
    quick = ("--backbone", "tiny", "--steps", 3)
    groups, progress = [], Stylizer.progress
    monkeypatch.setattr(
        Stylizer, "progress", lambda s, p, *a: groups.append(len(p)) or progress(s, p, *a)
    )
    assert command("stylize", "photos", "painting.png", "--out", "out", *quick)[0] == 0
    assert groups == [4, 1]
    stylizer = Stylizer(stripes, StylizeConfig(backbone="tiny", steps=3))
    for index, scene in enumerate(scenes[:5]):
        assert np.abs(data.read_image(f"out/{index}.png") - np.int32(stylizer(scene))).mean() < 0.5


def test_ctrl_c_writes_the_best_image_so_far(folder, command, monkeypatch):
    seen = []

    def interrupt_at_step_10(self, progress):
        seen.append(progress.best()[0])
        if progress.step == 10:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Recording, "add", interrupt_at_step_10)
    status, _, errors = command("stylize", "photo.png", "painting.png", "--out", "o.png", *QUICK)
    assert status == 130
    assert "Stopped at step 10 of 12" in errors
    np.testing.assert_array_equal(data.read_image("o.png"), seen[1])


def sideways(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (24, 32), (128, 128, 128)).save(path, "PNG", exif=exif)


@pytest.mark.parametrize(
    "save_grey",
    [
        lambda path: Image.new("L", (32, 24), 128).save(path, "PNG"),
        lambda path: Image.new("I;16", (32, 24), 128 * 257).save(path, "PNG"),
        lambda path: Image.new("CMYK", (32, 24), (127, 127, 127, 0)).save(path, "TIFF"),
        sideways,
    ],
    ids=["grey", "16-bit", "CMYK", "rotated"],
)
def test_any_kind_of_image_is_painted_as_its_rgb_would_be(folder, command, save_grey):
    save_grey("photo.png")
    Image.new("RGBA", (32, 24), (10, 20, 30, 255)).save("painting.png")
    assert command("stylize", "photo.png", "painting.png", "--out", "o.png", *QUICK)[0] == 0
    photograph, painting = (np.full((24, 32, 3), rgb, np.uint8) for rgb in (128, (10, 20, 30)))
    expected = Stylizer([painting], StylizeConfig(backbone="tiny", steps=12))(photograph)
    with Image.open("o.png") as picture:
        np.testing.assert_array_equal(np.asarray(picture), expected)


MISTAKES = {
    "missing.jpg painting.png --out o.png": "missing.jpg: no such file",
    "photo.png cut.png --out o.png": "cut.png: cannot read the image",
    "photos painting.png --out out": "cut.png: cannot read the image",
    "photo.png painting.png --out o.png --start nowhere.png": "nowhere.png: cannot read",
    "photo.png painting.png --out o.png --content-layers conv4_2": "vgg16 has no layer 'conv4_2'",
    "photo.png painting.png --out o.png --layer-weights 1 2": "each of the 5 style layers",
    "photo.png painting.png --out o.png --blend 0": "--blend must be 0 or more, with one above 0",
    "photo.png painting.png --out o.png --beta nan": "--beta must be 0 or more",
    "photo.png painting.png --out o.png --steps 0": "--steps must be above 0",
    "photo.png painting.png --out o.png --size 8": "--size must be from 16",
    "photo.png painting.png --out o.png --size 16384": "16384 x 12288 pixels need about",
    "photo.png painting.png --out o.png --size 16384 --style-scale 0": "--style-scale must be",
    "photo.png painting.png --out cut.png/o.png": "cut.png: cannot make this folder",
    "photo.png painting.png --out o.txt": "o.txt: name an image file",
    "photo.png painting.png --out photo.png": "photo.png: this is an input",
    "photo.png painting.png --out link.png": "link.png: this is an input",
    "photo.png painting.png --out o.png --plot ./painting.png": "painting.png: this is an input",
    "photo.png painting.png --out o.png --plot o.png": "o.png: this would be written twice",
    "photo.png painting.png --out o.png --gif a.png": "--gif must be a .gif file",
    "photos painting.png --out out --gif a.gif": "one photograph, not a folder",
}


@pytest.mark.parametrize(("arguments", "message"), MISTAKES.items())
def test_a_mistake_is_one_line_before_any_work(folder, command, monkeypatch, arguments, message):
    monkeypatch.delattr("jaxvision.style.stylizer.load_vgg")
    for name in ("cut.png", "photos/cut.png"):
        (folder / name).write_bytes((folder / "photo.png").read_bytes()[:200])
    os.link("painting.png", "link.png")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    status, _, errors = command("stylize", *arguments.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before
