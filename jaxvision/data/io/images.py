"""Any image as upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from jaxvision.data.io import jpeg
from jaxvision.data.io.limits import MAX_PIXELS
from jaxvision.data.io.resizing import resize
from jaxvision.errors import UserError

ImageSource = str | os.PathLike | bytes | Image.Image | np.ndarray
"""A file's path or its contents, a Pillow image, or pixels."""

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp"),
    *(".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff"),
)

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF")


def _from_pixels(source: object) -> Image.Image:
    pixels = np.asarray(source)
    if pixels.ndim == 3 and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] in (3, 4))
    if pixels.dtype != np.uint8 or not is_picture or pixels.size == 0:
        is_float = pixels.dtype.kind == "f"
        advice = "scale it to 0 to 255 and convert it" if is_float else "pass several as a list"
        raise UserError(
            f"image data: an image array must be uint8 [height, width, 3], not {pixels.dtype} "
            f"{list(pixels.shape)}; {advice}"
        )
    return Image.fromarray(pixels)


def _open(file: str | os.PathLike | io.BytesIO) -> Image.Image:
    # Pillow warns from 89 megapixels on, which real photographs have.
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file, formats=_FORMATS)


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    """The image, not yet decoded. Whatever goes wrong with a file inside becomes a UserError."""
    if not isinstance(source, str | os.PathLike | bytes):
        yield source if isinstance(source, Image.Image) else _from_pixels(source)
        return
    name = "image data" if isinstance(source, bytes) else source
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        with _open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise UserError(f"{name}: it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise UserError(f"{name}: not an image in any of {', '.join(_FORMATS)}") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{name}: cannot read the image: {cause}") from None


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:
        return 1  # Pillow would decode all the pixels to look behind them.
    return image.getexif().get(ExifTags.Base.Orientation, 1)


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


def _to_rgb(image: Image.Image) -> Image.Image:
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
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


def image_size(source: ImageSource) -> tuple[int, int]:
    """The (height, width) of the upright image."""
    if isinstance(source, np.ndarray) and _is_rgb(source):
        return source.shape[0], source.shape[1]
    if size := jpeg.jpeg_size(source):
        return size
    with _opened(source) as image:
        return (image.width, image.height) if _is_sideways(image) else (image.height, image.width)


def _read_with_pillow(source: ImageSource, size: tuple[int, int] | None) -> np.ndarray:
    with _opened(source) as image:
        extent = None
        if size and image is not source:
            sideways = _is_sideways(image)
            # A reduced decode rounds its size up; the extent says where the image really ends.
            if drafted := image.draft(None, size if sideways else size[::-1]):
                extent = drafted[1][2:] if sideways else drafted[1][:1:-1]
        pixels = _as_array(_to_rgb(image))
    return pixels if size is None else resize(pixels, size, extent)


def _is_rgb(pixels: np.ndarray) -> bool:
    return pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size > 0


def read_image(source: ImageSource, *, size: tuple[int, int] | None = None) -> np.ndarray:
    """An image as upright uint8 `[height, width, 3]`, with transparent parts on white.

    With `size`, as (height, width), it is resized. A large JPEG is then decoded at a fraction of
    its resolution, which is several times faster.
    """
    if isinstance(source, np.ndarray) and _is_rgb(source):
        return resize(source, size or source.shape[:2])
    if (pixels := jpeg.jpeg_pixels(source, size)) is None:
        pixels = jpeg.png_pixels(source)
    if pixels is None:
        return _read_with_pillow(source, size)
    return pixels if size is None else resize(pixels, size)
