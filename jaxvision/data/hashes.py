"""Recognises images by their content: copies that were renamed or saved again, and near-duplicates.

An image's hash is a grey thumbnail of 16 x 16 pixels. Unlike a hash of a few bits, that still tells
apart two scenes from a fixed camera.
"""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
from PIL import Image

from jaxvision.config.pretrained import cache_folder
from jaxvision.data.io.images import ImageSource, image_size, read_image
from jaxvision.data.io.resizing import resize
from jaxvision.errors import UserError

HASH = np.dtype([("digest", "<u8"), ("tolerance", "u1"), ("thumbnail", "u1", 256)])
"""The digest is of finer pixels, and 0 if the image is unreadable. The tolerance is the most that
saving the image again may change a pixel of the thumbnail by. It is 0 for a blank image."""

_CHUNK, _BLOCK = 32, 256
"""How many images are held in memory at once, and how many hashes are compared with all."""

_NEAR = 0.3
"""Near-duplicates are closer than this share of the usual distance between the set's images."""


def _hash(source: ImageSource) -> bytes:
    # A JPEG that is decoded at barely 64 pixels differs too much from its resized copies.
    height, width = np.clip(size := image_size(source), 64, 128).tolist()
    pixels = resize(read_image(source, size=(height, width), srgb=False), (64, 64))
    digest = int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:8])
    thumbnail = np.asarray(Image.fromarray(pixels).convert("L").reduce(4)).ravel()
    # JPEG's errors average out over a large image, and are small where the contrast is.
    tolerance = np.ceil(min(np.clip(768 / min(size), 3, 12), thumbnail.std() / 2))
    return np.array((digest, tolerance, thumbnail), HASH).tobytes()


def _cache_key(source: ImageSource) -> bytes | None:
    if not isinstance(source, str | os.PathLike):
        return hashlib.sha256(source).digest()[:16] if isinstance(source, bytes) else None
    file = os.stat(source)  # noqa: PTH116
    marks = os.path.abspath(source), file.st_size, file.st_mtime_ns, file.st_ctime_ns  # noqa: PTH100
    return hashlib.sha256(ascii(marks).encode()).digest()[:16]


def _in_cache(statement: str, values: list) -> list:
    """Runs a statement on the cache of hashes, which we can do without if it is unusable."""
    with suppress(OSError, sqlite3.Error):
        if values:
            cache_folder().mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(cache_folder() / "hashes.db", timeout=1)) as cache, cache:
                cache.execute("PRAGMA synchronous = OFF")
                cache.execute("CREATE TABLE IF NOT EXISTS hashes (key BLOB PRIMARY KEY, hash BLOB)")
                return [row for own in values for row in cache.execute(statement, own)]
    return []


def _or_none(function: Callable, *arguments: object) -> object:
    """Calls a function on an image, and gives None if that fails. Training will say why."""
    with suppress(UserError, OSError, TypeError):
        return function(*arguments)
    return None


def _hash_chunk(images: Sequence[Callable[[], ImageSource]]) -> bytes:
    hashes, new = [], []
    sources = list(map(_or_none, images))
    keys = [_or_none(_cache_key, source) for source in sources]
    cached = dict(_in_cache("SELECT * FROM hashes WHERE key = ?", [[key] for key in keys if key]))
    for source, key in zip(sources, keys, strict=True):
        found = cached.get(key) or (source is not None and _or_none(_hash, source))
        hashes.append(found or bytes(HASH.itemsize))
        new += [(key, found)] if key and found and key not in cached else []
    _in_cache("INSERT OR REPLACE INTO hashes VALUES (?, ?)", new)
    return b"".join(hashes)  # type: ignore[arg-type]


def hash_images(images: Sequence[Callable[[], ImageSource]], *, threads: bool) -> np.ndarray:
    """Hashes the images that these functions locate. Those of files are cached on disk."""
    chunks = [images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK)]
    if not threads or len(chunks) < 2:
        return np.frombuffer(b"".join(map(_hash_chunk, chunks)), HASH)
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        return np.frombuffer(b"".join(pool.map(_hash_chunk, chunks)), HASH)
    finally:
        pool.shutdown(cancel_futures=True)


def _squared_distances(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields the mean squared differences between the rows of `a` and of `b`, in blocks of `a`."""
    a, b = (rows.astype(np.float32) - 128 for rows in (a, b))
    lengths = np.square(b).sum(axis=1)
    for block in (slice(start, start + _BLOCK) for start in range(0, len(a), _BLOCK)):
        squares = lengths - 2 * a[block] @ b.T + np.square(a[block]).sum(axis=1, keepdims=True)
        yield block, squares / a.shape[1]


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Measures how far hashes are apart: -1 for the same pixels, and infinite for other images."""
    gaps = abs(a["thumbnail"].astype(np.int16) - b["thumbnail"])
    tolerance = np.maximum(a["tolerance"], b["tolerance"])
    is_copy = (gaps.max(axis=-1) <= tolerance) & (tolerance > 0)
    is_same = (a["digest"] == b["digest"]) & (a["digest"] > 0)
    return np.where(is_same, -1, np.where(is_copy, gaps.mean(axis=-1), np.inf))


def are_copies(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.isfinite(_difference(a, b))


def copies_among(hashes: np.ndarray, known: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tells which images are copies of a `known` one, and not closer to one of the `others`."""

    def nearest(among: np.ndarray) -> np.ndarray:
        found = np.full(len(hashes), np.inf)
        blocks = _squared_distances(hashes["thumbnail"], among["thumbnail"])
        for block, distances in blocks if len(among) else ():
            found[block] = _difference(hashes[block], among[distances.argmin(axis=1)])
        return np.where(np.isin(hashes["digest"], np.setdiff1d(among["digest"], 0)), -1, found)

    to_known = nearest(known)
    return np.isfinite(to_known) & (to_known <= nearest(others))


def _coarse(hashes: np.ndarray) -> np.ndarray:
    """Halves the thumbnails, which makes them less sensitive to a small movement."""
    return hashes["thumbnail"].reshape(-1, 8, 2, 8, 2).mean(axis=(2, 4)).reshape(-1, 64)


def neighbours(hashes: np.ndarray, *, only_copies: bool = False) -> Iterator[np.ndarray]:
    """Yields for each image the indices of its copies and near-duplicates, itself among them.

    What is near depends on how much the set's images differ, so a fixed camera does not join all.
    """
    coarse, is_blank = _coarse(hashes), hashes["tolerance"] == 0
    sample = coarse[:: 1 + len(coarse) // _BLOCK]
    usual = np.median(next(_squared_distances(sample, sample))[1])
    near = (not only_copies) * _NEAR**2 * np.minimum(usual, 2 * coarse.var(axis=1))
    reach = np.maximum(near, np.square(hashes["tolerance"], dtype=float))
    for block, distances in _squared_distances(coarse, coarse):
        for index, row in enumerate(distances, block.start):
            close = np.flatnonzero(row <= reach[index])
            if len(close) > _BLOCK:  # A still camera's frames are all close to each other.
                close = close[row[close].argpartition(_BLOCK)[:_BLOCK]]
            if len(close) > 1:
                is_near = (row[close] < near[index]) | are_copies(hashes[close], hashes[index])
                close = close[is_near & ~is_blank[close]]
            yield np.union1d(close, index) if len(close) > 1 else np.array([index])


def around_an_outlier(hashes: np.ndarray) -> np.ndarray:
    """Orders the images by their distance from the least typical, such as a video's last frame."""
    coarse = _coarse(hashes)
    outlier = coarse[np.square(coarse - coarse.mean(axis=0)).sum(axis=1).argmax()]
    return np.square(coarse - outlier).sum(axis=1).argsort(kind="stable")
