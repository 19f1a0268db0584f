import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.data.io.images import image_size
from jaxvision.data.io.outputs import list_images, output_paths


def saved(path, image, **options):
    image.save(path, **options)
    return data.read_image(path)


def test_cmyk(tmp_path):
    pixels = saved(tmp_path / "a.jpg", Image.new("CMYK", (8, 8), (0, 255, 255, 0)))
    assert pixels.shape == (8, 8, 3)
    np.testing.assert_allclose(pixels[4, 4], [255, 0, 0], atol=2)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bit_grey_is_scaled(tmp_path, suffix):
    pixels = saved(tmp_path / f"a.{suffix}", Image.fromarray(np.uint16([[0, 16448, 65535]])))
    assert pixels.tolist() == [[[0] * 3, [64] * 3, [255] * 3]]


@pytest.mark.parametrize("suffix", ["bmp", "gif", "ppm", "TIF", "webp", "pgm"])
def test_lossless_formats_give_their_pixels(tmp_path, suffix):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 1 if suffix == "pgm" else 3), "uint8")
    read = saved(tmp_path / f"a.{suffix}", Image.fromarray(pixels.squeeze()), lossless=True)
    np.testing.assert_array_equal(read, np.broadcast_to(pixels, (5, 7, 3)))


def test_an_image_of_several_strips_comes_whole(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (700, 901, 3), np.uint8)
    np.testing.assert_array_equal(saved(tmp_path / "a.bmp", Image.fromarray(pixels)), pixels)


def test_palette(tmp_path):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([0, 0, 255, 255, 255, 0])
    assert saved(tmp_path / "a.png", image).tolist() == [[[0, 0, 255], [255, 255, 0]]]


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
def test_transparent_pixels_are_white(tmp_path, suffix):
    image = Image.fromarray(np.uint8([[[10, 20, 30, 255], [10, 20, 30, 0]]]))
    pixels = saved(tmp_path / f"a.{suffix}", image, lossless=True)
    assert pixels.tolist() == [[[10, 20, 30], [255, 255, 255]]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_a_sideways_image_comes_upright_at_any_size(tmp_path, suffix):
    stored, exif, path = np.zeros((80, 240, 3), np.uint8), Image.Exif(), tmp_path / f"a.{suffix}"
    stored[:, :120], exif[274] = 255, 6
    whole = saved(path, Image.fromarray(stored), exif=exif)
    small = data.read_image(path, size=(30, 10))
    assert (image_size(path), whole.shape, small.shape) == ((240, 80), (240, 80, 3), (30, 10, 3))
    assert min(whole[:110].min(), small[:13].min()) > 240
    assert max(whole[130:].max(), small[17:].max()) < 15


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b"hello", lambda b: b[: len(b) // 2]])
def test_a_bad_file_is_named(tmp_path, damage):
    path = tmp_path / "a.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"a\.jpg: "):
        data.read_image(path)


def test_a_float_tiff_runs_from_0_to_1_or_is_refused(tmp_path):
    values = np.float32([[0, 0.25, 1]])
    assert saved(tmp_path / "a.tif", Image.fromarray(values))[0, :, 0].tolist() == [0, 64, 255]
    with pytest.raises(UserError, match=r"a\.tif: .* reach 255"):
        saved(tmp_path / "a.tif", Image.fromarray(255 * values))


def test_float_pixels_are_refused():
    with pytest.raises(UserError, match="uint8"):
        data.read_image(np.zeros((4, 4, 3)))


def test_every_exif_orientation(real_data):
    paths = sorted((real_data / "image_formats/exif").glob("*.jpg"))
    pictures = [data.read_image(path, size=(40, 60)).astype(int) for path in paths]
    assert [image_size(path) for path in paths] == [(1200, 1800)] * 8
    assert max(np.abs(picture - pictures[0]).mean() for picture in pictures) < 2


def test_every_png_type(real_data):
    pictures = {p.stem: data.read_image(p) for p in (real_data / "image_formats/png").glob("*.png")}
    assert len(pictures) == 29
    for name, pixels in pictures.items():
        assert (pixels.shape, pixels.dtype) == ((32, 32, 3), np.uint8)
        np.testing.assert_array_equal(pixels, pictures[name.replace("basi", "basn")])
        if name.startswith("tb"):
            assert pixels[0, 0].tolist() == [255] * 3, f"the corner of {name} is transparent"


def test_outputs_neither_clash_nor_replace_an_input(tmp_path):
    for name in ("in/a.jpg", "in/b/a.jpg", "in/b/a.bmp", "in/._a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    pictures = list_images([str(tmp_path / "in")])
    assert [p.name for p in output_paths(pictures, tmp_path / "out")] == [
        "a.jpg",
        "a.png",
        "a-2.jpg",
    ]
    with pytest.raises(UserError, match="would be overwritten"):
        output_paths(pictures, tmp_path / "in")


def test_only_earlier_results_are_replaced_or_passed_over(tmp_path):
    for name in ("train/1.jpg", "val/1.jpg"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    originals, val, out = list_images([str(tmp_path)]), tmp_path / "val", tmp_path / "out"
    assert list_images([str(tmp_path)], val) == originals
    with pytest.raises(UserError, match=r"val/1\.jpg: this is not an earlier result"):
        output_paths(originals[:1], val)
    for path in (results := output_paths(originals, out)):
        path.touch()
    assert list_images([str(tmp_path)], out) == originals
    assert output_paths(originals, out) == results
