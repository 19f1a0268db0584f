"""Resizes as Pillow's antialiased bilinear filter does, to within one level, with SIMD."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

try:
    import cykooz_resizer as simd
except ModuleNotFoundError:  # It is not built for Linux on ARM.
    simd = None  # type: ignore[assignment]

_WHOLE_PIXELS, _STRIP_PIXELS = 1 << 22, 1 << 19
"""The resizer copies what it is given, which is quick only for what fits the cache."""

_THREADS = 2
"""That copy holds the GIL, so more would only wait."""

type Extent = tuple[float, float]
"""The height and width of the part to resize, from the top left corner."""


def _with_pillow(pixels: np.ndarray, size: tuple[int, int], extent: Extent) -> np.ndarray:
    region = (0, 0, extent[1], extent[0])
    return np.array(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR, region))


def _one_pass(source: "simd.ImageData", size: tuple[int, int], extent: Extent) -> "simd.ImageData":
    result = simd.ImageData(size[1], size[0], simd.PixelType.U8x3)
    bilinear = simd.ResizeAlg.convolution(simd.FilterType.bilinear)
    options = simd.ResizeOptions(bilinear, crop_box=simd.CropBox(0, 0, extent[1], extent[0]))
    simd.Resizer().resize(source, result, options)
    return result


def _with_simd(pixels: np.ndarray, size: tuple[int, int], extent: Extent) -> np.ndarray:
    """Resizes across and then down, as Pillow mostly does. The other order rounds otherwise."""
    rows, columns, _ = pixels.shape
    source = simd.ImageData(columns, rows, simd.PixelType.U8x3, pixels.tobytes())
    narrow = _one_pass(source, (rows, size[1]), (rows, extent[1]))
    result = _one_pass(narrow, size, (extent[0], size[1]))
    return np.frombuffer(result.get_buffer(), np.uint8).reshape(*size, 3).copy()


def _narrowed(pixels: np.ndarray, new_width: int, width: float) -> np.ndarray:
    rows = 1 + _STRIP_PIXELS // pixels.shape[1]

    def narrow(top: int) -> np.ndarray:
        strip = pixels[top : top + rows]
        return _with_simd(strip, (len(strip), new_width), (len(strip), width))

    with ThreadPoolExecutor(_THREADS) as pool:
        return np.concatenate(list(pool.map(narrow, range(0, len(pixels), rows))))


def resize(pixels: np.ndarray, size: tuple[int, int], extent: Extent | None = None) -> np.ndarray:
    """uint8 `[height, width, 3]` as a new array of `size`, which is (height, width)."""
    height, width = extent or pixels.shape[:2]
    if (height, width) == pixels.shape[:2] == tuple(size):
        return pixels.copy()
    if simd is None:
        return _with_pillow(pixels, size, (height, width))
    if height * width > _WHOLE_PIXELS and size[1] < width:
        pixels, width = _narrowed(pixels, size[1], width), size[1]
    return _with_simd(pixels, size, (height, width))
