"""Line drawings, such as handwriting: telling them from photographs, and framing them."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageOps

from jaxvision.data.io.images import ImageSource, image_size, read_image

_PAPER_TOLERANCE, _PAPER_SHARE = 16, 0.7

_WORKING_SIDE = 256

_SPREADS_IN_VIEW = 2.4
"""The frame reaches this many standard deviations of the ink from its centre."""


def _ink(image: np.ndarray) -> np.ndarray:
    """Measures how far each pixel is from the paper's tone, which is the median."""
    grey = np.asarray(Image.fromarray(image).convert("L"), np.int16)
    return np.abs(grey - int(np.median(grey))).astype(np.uint8)


def are_drawings(images: Iterable[np.ndarray]) -> bool:
    """Tells whether, in the typical image, most pixels have one and the same tone."""
    return bool(np.median([np.mean(_ink(i) < _PAPER_TOLERANCE) for i in images]) > _PAPER_SHARE)


def _centre_and_spread(profile: np.ndarray) -> tuple[float, float]:
    places, weights = np.arange(len(profile)) + 0.5, profile + 1e-6
    centre = np.average(places, weights=weights)
    return centre, np.sqrt(np.average(np.square(places - centre), weights=weights) + 1 / 12)


def read_drawing(source: ImageSource, side: int) -> np.ndarray:
    """Reads a drawing as dark on white, `[side, side, 3]`, centred and scaled to its ink."""
    size = np.array(image_size(source))
    height, width = np.ceil(size * min(1, _WORKING_SIDE / size.max())).astype(int).tolist()
    ink = _ink(read_image(source, size=(height, width), srgb=False))
    strong = np.where(ink < _PAPER_TOLERANCE, 0, ink)
    centre, spread = np.transpose([_centre_and_spread(strong.sum(axis)) for axis in (0, 1)])
    # The narrow way is stretched halfway to a square, so that a stroke stays unlike a blob.
    reach = _SPREADS_IN_VIEW * np.sqrt(spread * spread.max())
    border = int(reach.max()) + 1
    frame = (*(border + centre - reach), *(border + centre + reach))
    padded = ImageOps.expand(Image.fromarray(ink), border)
    framed = padded.resize((side, side), Image.Resampling.BILINEAR, frame)
    return np.array(ImageOps.invert(framed).convert("RGB"))
