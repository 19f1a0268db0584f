"""Tells whether an image is like those that a model's threshold was measured on.

A small model gives similar embeddings to all images that are strange in one way, such as whole
photographs where it knows tight crops. Its threshold then says nothing about them.
"""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from jaxvision.data import Portraits
from jaxvision.data.io.images import read_image
from jaxvision.data.io.ledger import drafted
from jaxvision.errors import UserError

FILE = "typical_images.npz"
_SAMPLE = 2000
_FEWEST = 30
_SIDE, _CELLS = 32, 8
_QUANTILES = (0.996, 1, 1)
"""The share of held-out images that pass each test."""
_MARGINS = (1, 1.3, 1.3)
"""Factors on the limits, as Mahalanobis distances have a long tail."""
_LEAST_REACH = 2.5
"""A limit's least distance from the median, in distances of the 90th percentile from it."""
_CAUSES = (
    "it does not show a face framed as in the images that the model was calibrated on",
    "its framing or background is unlike that of the images that the model was calibrated on",
    "its colour or contrast is unlike that of the images that the model was calibrated on",
)


def _pooled(maps: np.ndarray) -> np.ndarray:
    step = _SIDE // _CELLS
    cells = maps.reshape(len(maps), _CELLS, step, _CELLS, step, -1).mean(axis=(2, 4))
    return cells.reshape(len(maps), -1)


def _layout(images: np.ndarray) -> np.ndarray:
    """Describes where the edges of each direction lie, and the light, whatever the contrast."""
    grey = images.mean(axis=-1)
    down, across = np.gradient(grey, axis=(1, 2))
    edges = _pooled(np.abs(np.stack([across, down, across + down, across - down], axis=-1)))
    light = _pooled(grey) - grey.mean(axis=(1, 2))[:, None]
    edges /= edges.mean(axis=1, keepdims=True) + 1e-3
    light /= 2 * light.std(axis=1, keepdims=True) + 1e-3
    return np.concatenate([np.sqrt(edges), light], axis=1)


def _tone(images: np.ndarray) -> np.ndarray:
    grey = images.mean(axis=-1, keepdims=True)
    saturation, contrast = np.abs(images - grey).mean(axis=(1, 2, 3)), grey.std(axis=(1, 2, 3))
    return np.log1p(np.stack([saturation, contrast], axis=1))


def _precision(rows: np.ndarray, shrinkage: float) -> np.ndarray:
    covariance = np.cov(rows.T)
    ridge = shrinkage * covariance.diagonal().mean() + 1e-4
    return np.linalg.inv(covariance + ridge * np.eye(len(covariance)))


def _mahalanobis(offsets: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return (offsets @ precision * offsets).sum(axis=1)


def _thumbnails(images: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack([read_image(image, size=(_SIDE, _SIDE)) for image in images]).astype(float)


def _as_jpeg(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=75)
    return read_image(file.getvalue())


def _scrambled(images: np.ndarray) -> np.ndarray:
    """Turns and rolls each image, which keeps its textures and destroys its layout."""
    rng = np.random.default_rng(0)
    shifts = rng.integers(_SIDE // 8, _SIDE - _SIDE // 8, (len(images), 2)).tolist()
    turned = (np.rot90(image, int(rng.integers(4))) for image in images)
    return np.stack([np.roll(x, shift, (0, 1)) for x, shift in zip(turned, shifts, strict=True)])


class TypicalImages(NamedTuple):
    """Gaussians of the images' layout and tone, and Fisher's discriminant from scrambled ones."""

    layout: np.ndarray
    layout_precision: np.ndarray
    toward_scrambled: np.ndarray
    tone: np.ndarray
    tone_precision: np.ndarray
    limits: np.ndarray

    @classmethod
    def _without_limits(cls, images: np.ndarray) -> "TypicalImages":
        layouts, others, tones = _layout(images), _layout(_scrambled(images)), _tone(images)
        within = np.concatenate([rows - rows.mean(axis=0) for rows in (layouts, others)])
        direction = _precision(within, 1) @ (others - layouts).mean(axis=0)
        gaussians = [(rows.mean(axis=0), _precision(rows, 0.1)) for rows in (layouts, tones)]
        return cls(*gaussians[0], direction, *gaussians[1], np.full(len(_CAUSES), np.inf))

    @classmethod
    def fit(cls, images: Sequence[np.ndarray]) -> "TypicalImages":
        """Fits half of the images and sets the limits by the rest. Too few set no limits."""
        # Compression must not make an image strange, even to a model that has seen none.
        images = [_as_jpeg(image) if index % 3 else image for index, image in enumerate(images)]
        fitted, held_out = np.array_split(_thumbnails(images), 2)
        typical = cls._without_limits(fitted)
        if len(images) < _FEWEST:
            return typical
        scores = typical._scores(held_out)
        median, high = np.quantile(scores, (0.5, 0.9), axis=0)
        measured = np.quantile(scores, _QUANTILES, axis=0).diagonal()
        limits = np.maximum(measured, median + _LEAST_REACH * (high - median))
        return typical._replace(limits=limits * _MARGINS)

    def _scores(self, images: np.ndarray) -> np.ndarray:
        layouts, tones = _layout(images) - self.layout, _tone(images) - self.tone
        distances = map(
            _mahalanobis, (layouts, tones), (self.layout_precision, self.tone_precision)
        )
        return np.stack([layouts @ self.toward_scrambled, *distances], axis=1)

    def doubt(self, image: np.ndarray) -> str | None:
        """Says how an image is not typical, or gives None if it is."""
        failed = np.flatnonzero(self._scores(_thumbnails([image]))[0] > self.limits)
        return _CAUSES[failed[0]] if len(failed) else None

    def save(self, path: Path) -> None:
        with drafted(path) as draft, draft.open("wb") as file:
            np.savez(file, *(array.astype(np.float32) for array in self))

    @classmethod
    def read(cls, run: Path) -> "TypicalImages | None":
        if not (run / FILE).exists():
            return None
        try:
            with np.load(run / FILE, allow_pickle=False) as arrays:
                return cls(*arrays.values())
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
            raise UserError(f"{run / FILE}: damaged; delete it and calibrate") from None


def fit_typical(*sets: Portraits) -> TypicalImages:
    """Learns what is typical from an even sample of each set, which takes no labels or weights."""
    most = _SAMPLE // len(sets)
    images = [one[i] for one in sets for i in range(0, len(one), 1 + (len(one) - 1) // most)]
    return TypicalImages.fit(images)
