"""Small objects in large images: training on tiles, and detecting on tiles that overlap.

Tiles come in levels. Those of each further level are four times as wide, and find the objects
that are too large to lie whole in a tile of the level before.
"""

import dataclasses
import itertools
import math
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from jaxvision import ops
from jaxvision.backend import on_cpu
from jaxvision.data.boxes import Dataset, Example, areas_of
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.detection.predictor import Detections, Detector
from jaxvision.errors import UserError
from jaxvision.inference import Prepared
from jaxvision.metrics.detection import Found, Truth, overlapping_pairs
from jaxvision.run import Run

LEVEL_FACTOR, MOST_DETECTIONS = 4, 16384
SEAM_MARGIN = 0.4
"""A share of the overlap. It is under a half, so that no object's centre falls between tiles."""
EDGE_MARGIN, SMALLEST_SHARE = 0.01, 0.04
"""Shares of a tile: a box this near to a seam is cut, and one this small is a finer level's."""
_LOST_SIDE, _KEPT_SIDE = 8, 15
"""In canvas pixels: objects below the first call for tiles, which show them at the second."""
_MIN_VISIBLE, _MOST_ENLARGED = 0.25, 2
_SAME_OBJECT = 0.7
"""The IoU from which boxes of different tiles and classes are taken for one object."""


class Tile(NamedTuple):
    window: np.ndarray
    """`xyxy` in the image's whole pixels."""
    level: int
    seams: np.ndarray
    """Which of the left, top, right and bottom edges lie inside the image."""


@dataclasses.dataclass(frozen=True)
class Tiling:
    """Says how images are cut. Lengths are in the image's own pixels, at the first level."""

    size: int
    overlap: int
    levels: int | None = None
    """The most levels. With None they go on until one tile holds the whole image."""

    def __post_init__(self) -> None:
        has_levels = self.levels is None or self.levels > 0
        if not (self.size >= 32 and 0 <= 2 * self.overlap <= self.size and has_levels):
            raise ValueError("tiles need 32 pixels or more, overlap by at most half, and a level")

    def __str__(self) -> str:
        levels = f", in up to {self.levels} levels" * (self.levels not in (None, 1))
        return f"tiles of {self.size} pixels that overlap by {self.overlap}{levels}"

    def _spans(self, length: int, zoom: int) -> list[tuple[int, int]]:
        size, overlap = min(zoom * self.size, length), zoom * self.overlap
        count = 1 + math.ceil((length - size) / (zoom * self.size - overlap))
        return [(x, x + size) for x in np.linspace(0, length - size, count).round().astype(int)]

    def tiles(self, image_size: tuple[int, ...]) -> Iterator[Tile]:
        height, width = image_size
        for level in itertools.islice(itertools.count(), self.levels):
            rows, columns = (self._spans(x, LEVEL_FACTOR**level) for x in image_size)
            for (top, bottom), (left, right) in itertools.product(rows, columns):
                window = np.array([left, top, right, bottom])
                yield Tile(window, level, window != [0, 0, width, height])
            if len(rows) == len(columns) == 1:
                return

    def smallest(self, tile: Tile) -> float:
        """Gives the long side below which an object is left to the level before."""
        return SMALLEST_SHARE * self.size * LEVEL_FACTOR**tile.level if tile.level else 0

    def answers_for(self, tile: Tile, boxes: np.ndarray) -> np.ndarray:
        """Marks the boxes, in the image's pixels, that no other tile has a better view of.

        What a seam cuts has its centre near that seam or, if it is larger, is whole a level up.
        """
        zoom, inward = LEVEL_FACTOR**tile.level, np.array([1, 1, -1, -1])
        centres = np.tile(boxes[:, :2] + boxes[:, 2:], 2) / 2
        doubtful = (centres - tile.window) * inward < SEAM_MARGIN * zoom * self.overlap
        if tile.level + 1 != self.levels:
            doubtful |= (boxes - tile.window) * inward < EDGE_MARGIN * zoom * self.size
        return ~(doubtful & tile.seams).any(axis=1) & (_long_sides(boxes) >= self.smallest(tile))


@dataclasses.dataclass
class _Network:
    tiling: Tiling | None = None


def _long_sides(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def _crop(pixels: np.ndarray, tile: Tile) -> np.ndarray:
    left, top, right, bottom = tile.window
    return pixels[top:bottom, left:right]


def _moved(found: Detections, corner: np.ndarray) -> Detections:
    shift = corner.astype(np.float32)
    points = None if found.points is None else found.points + shift
    return dataclasses.replace(found, boxes=found.boxes + np.tile(shift, 2), points=points)


def _overlapping(first: Detections, second: Detections) -> tuple[np.ndarray, ...]:
    """Gives the indices and the IoU of the pairs that reach 0.5. `second` is one tile's."""
    low, high = second.boxes.min(initial=np.inf, axis=0), second.boxes.max(initial=0, axis=0)
    near = np.flatnonzero(((first.boxes[:, 2:] > low[:2]) & (first.boxes[:, :2] < high[2:])).all(1))
    zeros = np.zeros(len(second), bool)
    truth = Truth(zeros, second.boxes, second.labels, zeros, zeros, zeros)
    found = Found(0 * near, first.boxes[near], first.labels[near], first.scores[near])
    ours, theirs, iou = overlapping_pairs(truth, found, 0.5, any_class=True)
    return near[ours], theirs, iou


def _without_rivals(first: Detections, second: Detections) -> tuple[Detections, Detections]:
    """Keeps the better box where two tiles give one object different classes, which NMS allows.

    A box that the other tile confirms stays, since a coat and its wearer may both be objects.
    """
    ours, theirs, iou = _overlapping(first, second)
    agree = first.labels[ours] == second.labels[theirs]
    rivals = (iou >= _SAME_OBJECT) & ~np.isin(ours, ours[agree]) & ~np.isin(theirs, theirs[agree])
    lost = first.scores[ours] < second.scores[theirs]
    return (
        first[~np.isin(np.arange(len(first)), ours[rivals & lost])],
        second[~np.isin(np.arange(len(second)), theirs[rivals & ~lost])],
    )


def _best_of(first: Detections, second: Detections) -> Detections:
    first, second = _without_rivals(first, second)
    arrays = {name: x for name, x in vars(first).items() if isinstance(x, np.ndarray)}
    joined: dict = {name: np.concatenate([x, getattr(second, name)]) for name, x in arrays.items()}
    found = dataclasses.replace(first, **joined)
    return found[np.argsort(-found.scores, kind="stable")[:MOST_DETECTIONS]]


def _suppressed(found: Detections, iou_threshold: float) -> Detections:
    """Applies NMS by class, padded to one of a few lengths so that little is compiled."""
    length = next(n for n in (1024, 4096, MOST_DETECTIONS) if n >= len(found))
    spare = (0, length - len(found))
    boxes, scores = np.pad(found.boxes, (spare, (0, 0))), np.pad(found.scores, spare)
    labels = np.pad(found.labels, spare, constant_values=-1)
    kept = np.asarray(
        ops.nms(boxes, scores, labels, max_output=length, iou_threshold=iou_threshold)
    )
    return found[kept[kept >= 0]]


class TiledDetector(Detector):
    """Runs any detector on an image's tiles, a few at a time, and merges what it finds."""

    def __init__(self, detector: Detector, tiling: Tiling) -> None:
        vars(self).update(vars(detector), TASK=detector.TASK)  # It has no network of its own.
        self.detector, self.tiling = detector, tiling

    @property
    def depth(self) -> int:
        return 1

    def prepare(self, image: ImageSource) -> Prepared:
        return Prepared(read_image(image))

    def options(self, **given: Any) -> dict[str, np.float32]:
        chosen = {name: value for name, value in given.items() if value is not None}
        return self.detector.options(**{"score_threshold": self.score_threshold} | chosen)

    def _in_tiles(self, pixels: np.ndarray, options: dict) -> Iterator[Detections]:
        tiles = list(self.tiling.tiles(pixels.shape[:2]))
        results = self.detector.stream([_crop(pixels, tile) for tile in tiles], **options)
        for tile, result in zip(tiles, results, strict=True):
            if isinstance(result, UserError):
                raise result
            found = _moved(result, tile.window[:2])
            yield found[self.tiling.answers_for(tile, found.boxes)]

    def _detect(self, pixels: np.ndarray, options: dict) -> Detections:
        found = reduce(_best_of, self._in_tiles(pixels, options))
        return _suppressed(found, options["iou_threshold"])

    def stream_prepared(
        self, prepared: Iterable[Any], *, classes: Any = None, **options: Any
    ) -> Iterator[Any]:
        given = self.options(**options)
        results = (
            x if isinstance(x, UserError) else self._detect(x.inputs, given) for x in prepared
        )
        return self._only(classes, results)


def stored_tiling(run: Run) -> Tiling | None:
    return run.read("network", _Network).tiling


def retiled(detector: Any, size: int) -> Detector:
    """Gives a detector that cuts tiles of this size, or with 0 none, whatever it did before."""
    if not isinstance(detector, Detector):
        raise UserError("this run finds no boxes; drop --tile")
    plain = detector.detector if isinstance(detector, TiledDetector) else detector
    plain.run = detector.run  # `load` tells only the wrapper.
    return TiledDetector(plain, Tiling(size, size // 4)) if size else plain


def tile_canvas() -> int:
    """Gives the side of the canvas that tiles are chosen for, and may be enlarged to."""
    return 256 if on_cpu() else 640


def choose_tiling(train: Dataset, canvas: int | None, size: int | None) -> Tiling | None:
    """Tiles at the `size` asked for, or else where a quarter of the objects would be lost.

    They are lost if even a large canvas shrinks them too far. `canvas` is the size asked for.
    """
    usable = ~train.column("crowd") & (areas_of(boxes := train.column("boxes")) > 0)
    if size == 0 or not usable.any():
        return None
    boxes, images = boxes[usable], train.image_sizes()[train.image_of_each_object()[usable]]
    sides, images = np.sqrt(areas_of(boxes)), images.max(axis=1)
    if size is None:
        whole = max(2 * tile_canvas(), canvas or 0)
        zoom = min(_KEPT_SIDE / np.quantile(sides, 0.25), _MOST_ENLARGED)
        size = max(32, round((canvas or tile_canvas()) / zoom))
        is_lost = (sides * whole / images < _LOST_SIDE) & (images > 1.5 * max(size, whole))
        if is_lost.mean() < 0.25:
            return None
    needed = 1.5 * np.quantile(_long_sides(boxes), 0.995)
    overlap = min(math.ceil(needed), size // 4)
    return Tiling(size, overlap, 1 + max(0, math.ceil(math.log(needed / overlap, LEVEL_FACTOR))))


@dataclasses.dataclass(frozen=True, eq=False)
class Tiles(Dataset):
    """A data set whose examples are tiles of another's images."""

    tiling: Tiling = dataclasses.field(kw_only=True)
    images: int = dataclasses.field(kw_only=True)


@lru_cache(maxsize=4)
def _decoded(example: Example) -> np.ndarray:
    return example.image


def _read_tile(example: Example, lock: threading.Lock, tile: Tile) -> np.ndarray:
    with lock:  # Or else each thread that reads a tile of this image would decode it.
        return _crop(_decoded(example), tile)


def _tiles_of(example: Example, tiling: Tiling) -> Iterator[tuple[Example, bool]]:
    """Yields each tile with the objects that it shows, and whether it answers for any of them.

    Objects that are a little too small for the tile's level become crowds, which are ignored.
    """
    lock, sides = threading.Lock(), _long_sides(example.boxes)
    for number, tile in enumerate(tiling.tiles(example.size)):
        corner, extent = tile.window[:2], tile.window[2:] - tile.window[:2]
        boxes = np.clip(example.boxes - np.tile(corner, 2), 0, np.tile(extent, 2))
        shown = areas_of(boxes) > _MIN_VISIBLE * areas_of(example.boxes) * ~example.crowd
        shown &= sides >= tiling.smallest(tile) / 2
        cut = Example.of(
            id=f"{example.id}/{number}",
            origin=example.origin,
            locate=partial(_read_tile, example, lock, tile),
            size=(int(extent[1]), int(extent[0])),
            boxes=boxes[shown],
            labels=example.labels[shown],
            difficult=example.difficult[shown],
            crowd=(example.crowd | (sides < tiling.smallest(tile)))[shown],
        )
        yield cut, any(tiling.answers_for(tile, example.boxes[shown & ~example.crowd]))


def cut_tiles(dataset: Dataset, tiling: Tiling, others: float, most: float = math.inf) -> Tiles:
    """Gives the tiles that have an object to find, and `others` times as many of the rest."""
    pairs = (pair for example in dataset for pair in _tiles_of(example, tiling))
    tiles, has_objects = zip(*pairs, strict=True)
    order = np.random.default_rng(0).permutation(len(tiles))
    is_full = np.array(has_objects)[order]
    full = order[is_full][: int(min(is_full.sum(), most / (1 + others)))]
    chosen = np.sort([*full, *order[~is_full][: max(1, math.ceil(others * len(full)))]])
    examples = [tiles[index] for index in chosen]
    return Tiles(
        examples, dataset.classes, problems=dataset.problems, tiling=tiling, images=len(dataset)
    )
