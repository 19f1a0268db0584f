"""Reads any image as upright 8-bit sRGB."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO

import numpy as np
import pillow_heif
import simplejpeg
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageCms,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    UnidentifiedImageError,
    WebPImagePlugin,
)

from jaxvision.data.io.limits import MAX_PIXELS
from jaxvision.data.io.resizing import resize
from jaxvision.data.io.text import read_bytes
from jaxvision.errors import UserError

type ImageSource = str | os.PathLike | bytes | Image.Image | np.ndarray
"""A file's path or its contents, a Pillow image, or pixels."""

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".heic", ".heif", ".hif", ".avif"),
    *(".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff"),
)

_PLUGINS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    WebPImagePlugin.WebPImageFile,
    BmpImagePlugin.BmpImageFile,
    TiffImagePlugin.TiffImageFile,
    PpmImagePlugin.PpmImageFile,
    GifImagePlugin.GifImageFile,
    AvifImagePlugin.AvifImageFile,
)
_OPENERS: dict = {plugin.format: Image.OPEN[plugin.format] for plugin in _PLUGINS}
_OPENERS["HEIC"] = pillow_heif.HeifImageFile, lambda start: start[4:8] == b"ftyp"

_JPEG_END = b"\xff\xd9"

_EIGHT_BIT_FRAME = re.compile(rb"\xff[\xc0-\xc2]\0.\x08", re.DOTALL)

_ORIENTATIONS_BUT_UPRIGHT = (
    re.compile(rb"\x01\x12\0(?!\x03\0\0\0\x01\0\x01)"),  # EXIF, in either byte order.
    re.compile(rb"\x12\x01(?!\x03\0\x01\0\0\0\x01\0).\0", re.DOTALL),
    re.compile(rb'tiff:Orientation(?!(="|>)1)'),  # XMP.
)

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. `ImageOps.exif_transpose` rewrites all tags, and fails on any empty one."""


def _from_pixels(source: object) -> Image.Image:
    pixels = np.asarray(source)
    if pixels.ndim == 3 and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] in (3, 4))
    if pixels.dtype != np.uint8 or not is_image or pixels.size == 0:
        is_float = pixels.dtype.kind == "f"
        advice = "scale it to 0 to 255 and convert it" if is_float else "pass several as a list"
        raise UserError(
            f"image data: an image array must be uint8 [height, width, 3], not {pixels.dtype} "
            f"{list(pixels.shape)}; {advice}"
        )
    return Image.fromarray(pixels)


def _open(file: IO[bytes]) -> Image.Image:
    """Does as `Image.open`, which warns from 89 megapixels on. Real photographs have more."""
    file = file if file.seekable() else io.BytesIO(file.read())
    start = file.read(16)
    for factory, accepts in _OPENERS.values():
        if accepts(start) is True:
            file.seek(0)
            with suppress(SyntaxError):
                return factory(file, "")
    raise UnidentifiedImageError


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    """Yields the image, not yet decoded. Whatever goes wrong with a file becomes a UserError."""
    if not isinstance(source, str | os.PathLike | bytes):
        yield source if isinstance(source, Image.Image) else _from_pixels(source)
        return
    name = "image data" if isinstance(source, bytes) else source
    try:
        with (
            io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,  # noqa: PTH123
            _open(file) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise UserError(f"{name}: it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise UserError(f"{name}: not an image in any of {', '.join(_OPENERS)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, IndexError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise UserError(f"{name}: cannot read the image: {cause}") from None


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:
        return 1  # Pillow would decode all the pixels to look behind them.
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except IndexError:  # The tag has no value.
        return 1


def _is_sideways(image: Image.Image) -> bool:
    turned = _orientation(image) in (5, 6, 7, 8)
    return turned and image.format != "TIFF"  # Pillow gives a TIFF's size upright already.


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scales deep grey, which Pillow's own conversion would clip."""
    values = np.asarray(image)
    white = 1.0 if image.mode == "F" else 65535.0
    if (peak := values.max()) > 2 * white:
        raise ValueError(f"its values reach {peak:g}, where {white:g} is white")
    grey = np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@lru_cache(16)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Returns None for sRGB itself, and for a profile that is damaged or of another mode."""
    with suppress(OSError, ImageCms.PyCMSError):
        own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" not in (own.profile.profile_description or "").lower():
            srgb, shared = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE
            return ImageCms.buildTransform(own, srgb, mode, "RGB", flags=shared)
    return None


def _to_rgb(image: Image.Image, srgb: bool) -> Image.Image:
    profile = image.info.get("icc_profile") if srgb else None
    if image.format != "TIFF" and (orientation := _orientation(image)) in _TO_UPRIGHT:
        image = image.transpose(_TO_UPRIGHT[orientation])  # Pillow turns a TIFF as it decodes it.
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if isinstance(profile, bytes) and (transform := _transform_to_srgb(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _as_array(image: Image.Image) -> np.ndarray:
    """Copies in strips that fit the cache. For a large image `np.array` takes twice as long."""
    pixels, rows = (
        np.empty((image.height, image.width, 3), np.uint8),
        1 + 2**18 // (1 + image.width),
    )
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = np.asarray(strip)
    return pixels


def _size_in_header(start: bytes) -> tuple[int, int] | None:
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(start)
    except (ValueError, KeyError):
        return None
    if b"\xff\xe1" in start and any(sign.search(start) for sign in _ORIENTATIONS_BUT_UPRIGHT):
        return None
    is_plain = colours in ("YCbCr", "Gray") and _EIGHT_BIT_FRAME.search(start)
    return (height, width) if is_plain and height * width <= MAX_PIXELS else None


def _upright_jpeg_size(source: object) -> tuple[int, int] | None:
    """Reads an ordinary JPEG file's size sooner than Pillow does, and gives None for the rest."""
    if isinstance(source, str | os.PathLike) and str(source).lower().endswith((".jpg", ".jpeg")):
        for length in (4096, 1 << 17):  # A camera's header is long, with a thumbnail in it.
            with suppress(ValueError):
                if size := _size_in_header(read_bytes(os.fspath(source), length)):
                    return size
    return None


def _is_rgb(pixels: np.ndarray) -> bool:
    return pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size > 0


def measure(source: ImageSource) -> tuple[tuple[int, int], bool]:
    """Returns the upright image's (height, width), and whether it is stored turned or mirrored."""
    if isinstance(source, np.ndarray) and _is_rgb(source):
        return (source.shape[0], source.shape[1]), False
    if size := _upright_jpeg_size(source):
        return size, False
    with _opened(source) as image:
        size = (image.width, image.height) if _is_sideways(image) else (image.height, image.width)
        return size, _orientation(image) in range(2, 9)


def image_size(source: ImageSource) -> tuple[int, int]:
    """Returns the (height, width) of the upright image, without decoding it."""
    return measure(source)[0]


def _decode(source: ImageSource, size: tuple[int, int] | None, srgb: bool) -> np.ndarray:
    with _opened(source) as image:
        extent = None
        if size and image is not source:
            sideways = _is_sideways(image)
            # A reduced decode rounds its size up; the extent says where the image really ends.
            if drafted := image.draft(None, size if sideways else size[::-1]):
                extent = drafted[1][2:] if sideways else drafted[1][:1:-1]
        pixels = _as_array(_to_rgb(image, srgb))
    return pixels if size is None else resize(pixels, size, extent)


def _with_end_marker(source: ImageSource) -> bytes | None:
    """Mends a JPEG that lacks nothing but its end marker, and gives None for any other source."""
    if isinstance(source, str | os.PathLike | bytes):
        with suppress(ValueError, KeyError):
            image_size(source)  # It holds the image to the limit.
            mended = (source if isinstance(source, bytes) else read_bytes(str(source))) + _JPEG_END
            # Pillow would fill in missing pixels with grey, where this decoder raises.
            simplejpeg.decode_jpeg(mended, min_height=1, min_width=1, strict=True)
            return mended
    return None


def read_image(
    source: ImageSource, *, size: tuple[int, int] | None = None, srgb: bool = True
) -> np.ndarray:
    """Reads an image as upright uint8 `[height, width, 3]`, with transparent parts on white.

    With `size`, as (height, width), it is resized. A large JPEG is then decoded at a fraction of
    its resolution, which is several times faster. Without `srgb`, a colour profile is ignored.
    """
    if isinstance(source, np.ndarray) and _is_rgb(source):
        return resize(source, size or source.shape[:2])
    try:
        return _decode(source, size, srgb)
    except UserError as error:
        if "truncated" in str(error) and (mended := _with_end_marker(source)):
            return _decode(mended, size, srgb)
        raise


def without_profile(source: ImageSource) -> ImageSource:
    """Returns a source that always reads as this one does without `srgb`, at any size."""
    if isinstance(source, np.ndarray):
        return source
    with _opened(source) as image:
        if not image.info.get("icc_profile"):
            return source
        is_jpeg_file = image is not source and image.format in ("JPEG", "MPO")
    if not is_jpeg_file:
        return read_image(source, srgb=False)
    content = source if isinstance(source, bytes) else read_bytes(str(source))
    return content.replace(b"ICC_PROFILE\0", b"NOT_PROFILE\0")  # It must still decode reduced.


@contextmanager
def naming(origin: str) -> Iterator[None]:
    """Puts `origin` into errors about an image that has no path, such as one in an archive."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace("image data:", f"{origin}:", 1)) from None
