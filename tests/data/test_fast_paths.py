"""Each short cut gives what the plain way gives, or declines."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.data.io import images, resizing
from jaxvision.data.io.tables import Row, find_table
from jaxvision.data.keypoints import formats as point_tables
from tests.writers import write

PIXELS = np.random.default_rng(0).integers(0, 256, (27, 43, 3), np.uint8)
XMP = b'<rdf:Description tiff:Orientation="%d"/>'


def encoded(format, mode="RGB", **options):
    Image.fromarray(PIXELS).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def exif(orientation, endian="<", kind=3, padding=0):
    mark, value = {"<": b"II", ">": b"MM"}[endian], {3: "H2x", 4: "I"}[kind]
    entry = struct.pack(f"{endian}HIHHHI{value}I", 42, 8, 1, 274, kind, 1, orientation, 0)
    return b"Exif\0\0" + mark + entry + bytes(padding)


PLAIN = [
    *(encoded("jpeg", subsampling=level, progressive=level == 1) for level in range(3)),
    *(encoded("jpeg", exif=exif(1, endian, padding=30_000)) for endian in "<>"),
    encoded("jpeg", xmp=XMP % 1),
    encoded("jpeg", "L"),
]
ODD = [
    *(encoded("jpeg", exif=exif(6, endian, kind)) for endian in "<>" for kind in (3, 4)),
    encoded("jpeg", exif=exif(1, padding=30_000), xmp=XMP % 3),
    encoded("jpeg", "CMYK"),
    *(encoded("png", mode) for mode in ("L", "P", "RGBA")),
    encoded("png", exif=exif(6)),
    encoded("png", transparency=tuple(PIXELS[0, 0].tolist())),
]


def test_a_header_gives_the_size_that_pillow_does(tmp_path, capfd):
    for content in PLAIN + ODD:
        (path := tmp_path / "a.JPG").write_bytes(content)
        assert bool(images._upright_jpeg_size(path)) == (content in PLAIN)
        pixels = data.read_image(path)
        assert images.image_size(path) == pixels.shape[:2] and pixels.flags.writeable
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("strip", [200, 1 << 20])
@pytest.mark.parametrize("extent", [(27, 43), (26.25, 42.125)])
def test_resizing_is_within_one_level_of_pillows(monkeypatch, strip, extent):
    monkeypatch.setattr(resizing, "_WHOLE_PIXELS", strip)
    monkeypatch.setattr(resizing, "_STRIP_PIXELS", strip)
    for size in [(1, 1), (9, 14), (27, 43), (27, 20), (13, 43), (26, 42), (61, 5), (80, 99)]:
        pixels = resizing.resize(PIXELS[..., ::-1], size, extent)
        expected = resizing._with_pillow(PIXELS[..., ::-1], size, extent)
        np.testing.assert_allclose(pixels.astype(int), expected, atol=1)
        assert size != (9, 14) or (pixels != expected).mean() < 0.02  # Shrinking rounds alike.
        assert pixels.flags.writeable and not np.shares_memory(pixels, PIXELS)


def test_a_jpeg_past_the_limit_is_refused():
    huge = encoded("jpeg").replace(struct.pack(">HH", 27, 43), struct.pack(">HH", 13_300, 13_300))
    for read in (images.image_size, data.read_image):
        with pytest.raises(UserError, match="more pixels than the limit"):
            read(huge)


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        ("a,b\n1,2\n3,\n\n", True),
        ("Title\n\nb;a\n 1 ;\xa02,5\nx y;4", True),
        ("a,b\n1,2\n\n3,4", False),
        ("a,b\n1,2\n ,\n3,4", False),
        ("a,b\n1,2\nA, b\n3,4", False),
        ('a,b\n"1",2', False),
        ("a,b\n1\n3,4,", False),
    ],
)
def test_a_table_is_split_as_it_is_parsed(tmp_path, text, is_plain):
    table = find_table(write(tmp_path / "a.csv", text), lambda header: {"a", "b"} <= set(header))
    lines, columns = table._plain_body() or ((), None)
    assert (list(lines), columns) == (table._parsed_body() if is_plain else ([], None))


@pytest.mark.parametrize("cell", ["7.5", "0", "-1", "nan", "inf", "", "7,5", "1.250"])
@pytest.mark.parametrize(("flag", "commas"), [(None, False), (None, True), ("v", False)])
def test_plain_points_are_read_as_any_others(cell, flag, commas):
    row = Row(2, {"x": cell, "y": cell, "v": "0"}, commas)
    points = [point_tables._Point("nose", "x", "y", flag)]
    values = point_tables._plain_values(row, points)
    assert bool(values) == (cell in ("7.5", "1.250") and not flag and not commas)
    assert not values or values == point_tables._read_points(row, points, "")
