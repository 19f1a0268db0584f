import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from jaxvision import UserError, data
from jaxvision.data.io.images import image_size, without_profile
from jaxvision.data.io.outputs import list_images
from jaxvision.data.io.video import Video, VideoWriter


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


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, progressive, capfd):
    path = tmp_path / "a.jpg"
    pixels = saved(path, Image.effect_noise((64, 64), 50), progressive=progressive)
    whole = path.read_bytes()
    np.testing.assert_array_equal(data.read_image(whole[:-2]), pixels)
    for end in (-12, -300):
        with pytest.raises(UserError, match="truncated"):
            data.read_image(whole[:end])
    assert capfd.readouterr() == ("", "")


def display_p3():
    """Pillow's sRGB profile, with the primaries of Display P3 and another name."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.51512, 0.2412, -0.00105),
        b"gXYZ": (0.29198, 0.69225, 0.04189),
        b"bXYZ": (0.1571, 0.06657, 0.78407),
    }
    for tag, xyz in primaries.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "avif", "heic"])
def test_a_phones_photograph_comes_upright_and_in_srgb(tmp_path, suffix):
    image, path = Image.new("RGB", (64, 32), (215, 60, 50)), tmp_path / f"a.{suffix}"
    image.getexif()[274] = 6
    options = {"icc_profile": display_p3(), "exif": image.getexif().tobytes(), "quality": 100}
    (pillow_heif.from_pillow(image) if suffix == "heic" else image).save(path, **options)
    pixels = data.read_image(path)
    assert pixels.shape[:2] == image_size(path)
    assert suffix == "heic" or pixels.shape == (64, 32, 3)
    np.testing.assert_allclose(pixels[9, 9], [233, 37, 37], atol=4)
    np.testing.assert_allclose(data.read_image(path, srgb=False)[9, 9], [215, 60, 50], atol=3)
    plain = data.read_image(without_profile(path), size=(8, 4))
    np.testing.assert_array_equal(plain, data.read_image(path, size=(8, 4), srgb=False))
    assert list_images([str(tmp_path)]) == [str(path)]


@pytest.mark.parametrize("rate", [119.877, 29.97, 239.76])
def test_a_video_is_written_at_any_rate(tmp_path, rate):
    with VideoWriter(tmp_path / "a.mp4", rate) as writer:
        for _ in range(3):
            writer.write(np.zeros((32, 48, 3), np.uint8))
    assert Video(tmp_path / "a.mp4").rate == pytest.approx(rate, rel=1e-3)
