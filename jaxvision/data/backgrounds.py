"""Images of no object, from which a network learns to say that nothing is there."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw

from jaxvision.data.batches import CACHE_BYTES, CachedSequence, stack
from jaxvision.data.boxes import Example, areas_of, cut
from jaxvision.data.boxes.columns import without_objects
from jaxvision.data.io.images import read_image
from jaxvision.data.io.outputs import list_images
from jaxvision.data.letterbox import Letterbox

if TYPE_CHECKING:
    import grain

BACKGROUND_SHARE = 1 / 8
"""The share of a training batch that is backgrounds."""
_MOST_OF_OBJECT, _MOST_OF_WINDOW = 0.1, 0.25
_SMALLEST_WINDOW, _WINDOWS_TRIED = 0.2, 32
_FEWEST, _MOST = 200, 2000
_MOST_TO_SCORE = 1000


def windows_that_miss(rng: np.random.Generator, example: Example, shape: np.ndarray) -> np.ndarray:
    """Draws random `xyxy` windows of an image, proportioned as the (height, width) `shape`.

    None shows over a tenth of an object, nor is over a quarter object. The largest come first.
    """
    extent = np.array(example.size[::-1])
    shares = np.sort(rng.uniform(_SMALLEST_WINDOW, 1, (_WINDOWS_TRIED, 1)), axis=0)[::-1]
    sizes = shares * shape[::-1] * (extent / shape[::-1]).min()
    # Many are pushed against an edge, where the room around a large object is.
    low = rng.uniform(-0.5, 1.5, sizes.shape).clip(0, 1) * (extent - sizes)
    windows, boxes = np.hstack([low, low + sizes]), example.boxes[:, None]
    sides = np.minimum(windows[:, 2:], boxes[..., 2:]) - np.maximum(low, boxes[..., :2])
    allowed = np.minimum(
        _MOST_OF_OBJECT * areas_of(example.boxes)[:, None], _MOST_OF_WINDOW * areas_of(windows)
    )
    return windows[(sides.clip(0).prod(axis=-1) <= allowed).all(axis=0)]


def background_crops(
    examples: Sequence[Example], shapes: np.ndarray, canvas: tuple[int, int]
) -> Iterator[np.ndarray]:
    """Yields a fixed crop without objects, for evaluation, from each image with room for one."""
    for index, example in enumerate(examples[:_MOST_TO_SCORE]):
        shape = shapes[index % len(shapes)]
        if len(windows := windows_that_miss(np.random.default_rng(index), example, shape)):
            yield cut(example, windows[:1], Letterbox(tuple(shape), canvas).scaled)[0]


def _patchwork(
    rng: np.random.Generator, example: Example, windows: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    across = int(rng.integers(2, 5))
    tile = (-(-size[0] // across), -(-size[1] // across))
    tiles = np.stack(cut(example, rng.choice(windows, across**2), tile))
    rows = tiles.reshape(across, across, *tile, 3).swapaxes(1, 2)
    return rows.reshape(across * tile[0], across * tile[1], 3)[: size[0], : size[1]]


def _blotches(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Generates anything from one flat colour to noise in every pixel."""
    cells = np.round(np.power(size, rng.uniform(0, 1.1))).astype(int)
    noise = rng.normal(0, rng.uniform(0, 100), (*cells, rng.choice([1, 3])))
    return read_image((rng.uniform(0, 255, 3) + noise).clip(0, 255).astype(np.uint8), size=size)


def _clutter(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Generates overlapping shapes of all sizes, whose edges are much like a photograph's."""
    image = Image.fromarray(_blotches(rng, (2 * size[0], 2 * size[1])))
    pen, count = ImageDraw.Draw(image), int(rng.integers(30, 150))
    shrinking = np.arange(1, count + 1) ** rng.uniform(0.4, 0.7)
    reach = 0.8 * max(image.size) / shrinking[:, None, None]
    shapes = rng.uniform(0, image.size, (count, 1, 2)) + reach * rng.uniform(-1, 1, (count, 4, 2))
    tint = rng.normal(0, 15, 3) + rng.normal(0, rng.uniform(0, 40), (count, 3))
    colours = (rng.normal(rng.uniform(70, 170), 60, (count, 1)) + tint).clip(0, 255).astype(int)
    for corners, colour in zip(shapes, colours.tolist(), strict=True):
        pen.polygon(corners.ravel().tolist(), fill=tuple(colour))
    return np.array(image.reduce(2))


def backgrounds_fingerprint(folder: Path) -> int:
    """Gives a number that changes when the images in a folder do."""
    return zlib.crc32(repr([Path(p).stat().st_size for p in list_images([str(folder)])]).encode())


class Backgrounds(CachedSequence[np.ndarray]):
    """Canvases for training, from crops that miss the objects of `examples` and from `folder`.

    Nothing but the object should tell them from the other images. So they have the same
    `shapes`, and so the same borders. And since the room beside an object is small and blurs when
    enlarged, some are patchworks of several crops, and some are generated.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        shapes: np.ndarray,
        canvas: tuple[int, int],
        folder: Path | None = None,
    ) -> None:
        given = list_images([str(folder)]) if folder else []
        self._sources = [examples, [without_objects(Path(p), p) for p in given] or examples]
        self._shapes, self._canvas = shapes, canvas
        self._count = int(np.clip(len(examples) // 4 + 2 * len(given), _FEWEST, _MOST))
        super().__init__(self._count, CACHE_BYTES // 4)
        self.preload()

    def paint(self, index: int) -> np.ndarray:
        rng = np.random.default_rng(index)
        shape, examples = rng.choice(self._shapes), self._sources[index % 2]
        size = Letterbox(tuple(shape), self._canvas).scaled
        example, kind = examples[index * len(examples) // self._count], rng.random()
        windows = windows_that_miss(rng, example, shape)
        if not len(windows) or (kind < 0.5 and examples is self._sources[0]):
            image = _clutter(rng, size) if rng.random() < 0.8 else _blotches(rng, size)
        elif kind > 0.8:
            image = _patchwork(rng, example, windows, size)
        else:
            larger_half = windows[: (len(windows) + 1) // 2]
            image = cut(example, rng.choice(larger_half, 1), size)[0]
        return Letterbox(size, self._canvas).paint(image)

    def mixed_into(
        self, examples: Sequence[Any], blank: Any, batch_size: int, *, seed: int
    ) -> "grain.MapDataset":
        """Makes endless shuffled batches of `examples`, and of `blank` with a background image."""
        import grain

        from jaxvision.data.shares import Batches

        def example(index: int) -> Any:
            return examples[index] if index >= 0 else blank._replace(images=self[~index])

        parts = grain.MapDataset.range(len(examples)), grain.MapDataset.range(-len(self), 0)
        endless = [part.shuffle(seed).repeat() for part in parts]
        indices = grain.MapDataset.mix(endless, [1 - BACKGROUND_SHARE, BACKGROUND_SHARE])
        choices = indices.batch(batch_size, drop_remainder=True)
        return Batches(choices, lambda chosen: stack(list(map(example, chosen.tolist()))))
