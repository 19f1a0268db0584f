"""A faster way to ordinary JPEGs and PNGs, which decodes straight into an array.

Each function gives what Pillow would, or None for whatever is unusual or damaged. Pillow then
reads it, or says what is wrong. Both decoders release the GIL and print nothing. There are two
because imagecodecs would fill in a JPEG that is cut off.
"""

import math
import os
import re
import struct
from contextlib import suppress

import imagecodecs
import numpy as np
import simplejpeg

from jaxvision.data.io.limits import MAX_PIXELS
from jaxvision.data.io.text import read_bytes, read_start

_JPEG, _PNG = (".jpg", ".jpeg"), (".png",)

_EIGHT_BIT_FRAME = re.compile(rb"\xff[\xc0-\xc2]\0.\x08", re.DOTALL)

_METADATA = b"\xff\xe1"

_ORIENTATIONS_BUT_UPRIGHT = (
    re.compile(rb"\x01\x12\0(?!\x03\0\0\0\x01\0\x01)"),  # EXIF, in either byte order.
    re.compile(rb"\x12\x01(?!\x03\0\x01\0\0\0\x01\0).\0", re.DOTALL),
    re.compile(rb'tiff:Orientation(?!(="|>)1)'),  # XMP.
)

_RGB_PNG = re.compile(rb"\x89PNG.{8}IHDR(.{8})\x08\x02", re.DOTALL)

_ODD_CHUNKS = (b"tRNS", b"eXIf", b"exif", b"acTL")
"""Transparency, orientation and animation."""


def _read(source: object, suffixes: tuple[str, ...], length: int | None = None) -> bytes:
    """Goes by the name, since a pipe can be read only once."""
    if isinstance(source, bytes):
        return source[:length]
    try:
        if isinstance(source, (str, os.PathLike)) and str(source).lower().endswith(suffixes):
            return read_start(source, length) if length else read_bytes(source)
    except ValueError:  # A UserError is one too.
        pass
    return b""


def _size_in_header(start: bytes) -> tuple[int, int] | None:
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(start)
    except (ValueError, KeyError):
        return None
    if _METADATA in start and any(sign.search(start) for sign in _ORIENTATIONS_BUT_UPRIGHT):
        return None
    is_plain = colours in ("YCbCr", "Gray") and _EIGHT_BIT_FRAME.search(start)
    return (height, width) if is_plain and height * width <= MAX_PIXELS else None


def jpeg_size(source: object) -> tuple[int, int] | None:
    """Height and width. A camera's header is the longer kind, with a thumbnail in it."""
    if not (start := _read(source, _JPEG, 4096)).startswith(b"\xff\xd8\xff"):
        return None
    return _size_in_header(start) or _size_in_header(_read(source, _JPEG, 1 << 17))


def jpeg_pixels(source: object, wanted: tuple[int, int] | None = None) -> np.ndarray | None:
    """The whole image. Pillow is quicker where half of it would do for the `wanted` size."""
    size = jpeg_size(source)
    if size and (wanted is None or size[0] < 2 * wanted[0] or size[1] < 2 * wanted[1]):
        with suppress(ValueError):
            return simplejpeg.decode_jpeg(_read(source, _JPEG), fastdct=False, strict=True)
    return None


def png_pixels(source: object) -> np.ndarray | None:
    header = _RGB_PNG.match(_read(source, _PNG, 26))
    if not header or math.prod(struct.unpack(">II", header[1])) > MAX_PIXELS:
        return None
    before_pixels = (data := _read(source, _PNG))[: data.find(b"IDAT")]
    if not any(chunk in before_pixels for chunk in _ODD_CHUNKS):
        with suppress(imagecodecs.SpngError, ValueError):
            return imagecodecs.spng_decode(data)
    return None
