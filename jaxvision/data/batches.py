"""Examples as batches of one fixed shape."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxvision import backend
from jaxvision.console import track
from jaxvision.data.boxes import Dataset
from jaxvision.data.letterbox import Letterbox

# Grain is slow to import and prediction does without it, so each function imports it on use.
if TYPE_CHECKING:
    import grain

CACHE_BYTES = 1 << 30
"""How much is read before the first step. A CPU hardly waits for input, so it keeps no more."""
_FEWEST_READERS = 8
"""On few cores, threads still help by waiting for several files at once."""


class Batch(NamedTuple):
    """Images on one canvas, with boxes in its pixels. Label -1 marks padding."""

    images: Any
    boxes: Any
    labels: Any
    crowd: Any


def cache_size() -> int:
    """Gives the bytes of decoded images to keep. All processes may share one machine's memory."""
    share = backend.host_bytes() // (4 * jax.process_count())
    return min(share, CACHE_BYTES) if backend.on_cpu() else share


def bytes_of(tree: Any) -> int:
    return sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(tree))


class ImageCache:
    """Reads image `i` through `read`, and keeps as many of the first images as fit in memory."""

    def __init__(
        self, read: Callable[[int], np.ndarray], count: int, max_bytes: int | None = None
    ) -> None:
        self._read, self._count = read, count
        each = read(0).nbytes
        self.capacity = min(count, (cache_size() if max_bytes is None else max_bytes) // each)
        self._at_start = min(self.capacity, CACHE_BYTES // each)
        self._kept: dict[int, np.ndarray] = {}

    def __getitem__(self, index: int) -> np.ndarray:
        if index >= self.capacity:
            return self._read(index)
        if index not in self._kept:
            self._kept[index] = self._read(index)
        return self._kept[index]

    def preload(self, check: Callable[[int], object] | None = None) -> None:
        """Reads the first images, so that a bad one is found at once. The rest only get `check`."""

        def touch(index: int) -> None:
            (check if check and index >= self._at_start else self.__getitem__)(index)

        count = self._count if check else self._at_start
        with ThreadPoolExecutor() as pool:
            for _ in track(pool.map(touch, range(count)), "Reading images", count):
                pass


class CachedSequence[Item](Sequence[Item]):
    """Training examples, of which `paint` makes the images. Those that are not cached stream."""

    def __init__(self, count: int, cache_bytes: int | None = None) -> None:
        self._count, self._images = count, ImageCache(self.paint, count, cache_bytes)

    @abstractmethod
    def paint(self, index: int) -> np.ndarray:
        """Reads an image at the size that all have."""

    def check(self, index: int) -> None:
        """Raises, without decoding it, if an image that will stream is unusable."""

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._images[index]

    def preload(self) -> None:
        """Fills the cache and checks the other images, so that a bad one is found at once."""
        self._images.preload(self.check)


class Canvases(CachedSequence[Batch]):
    """A data set, letterboxed and padded to `pad_size` objects. What is not cached streams."""

    def __init__(
        self,
        dataset: Dataset,
        canvas: tuple[int, int],
        pad_size: int | None = None,
        *,
        cache_bytes: int | None = None,
    ) -> None:
        self.dataset, self.canvas = dataset, canvas
        self.pad_size = pad_size or max(1, *(len(example.labels) for example in dataset))
        super().__init__(len(dataset), cache_bytes)

    def letterbox(self, index: int) -> Letterbox:
        return Letterbox(self.dataset[index].size, self.canvas)

    def paint(self, index: int) -> np.ndarray:
        return self.letterbox(index).paint(self.dataset[index].checked_source())

    def check(self, index: int) -> None:
        self.dataset[index].checked_source()

    def __getitem__(self, index: Any) -> Any:
        example = self.dataset[index]
        boxes = self.letterbox(index).to_canvas(example.boxes)
        labels = np.where((boxes[:, 2:] > boxes[:, :2]).all(axis=1), example.labels, -1)
        spare = (0, self.pad_size - len(labels))
        return Batch(
            images=self._images[index],
            boxes=np.pad(boxes, (spare, (0, 0))),
            labels=np.pad(labels, spare, constant_values=-1),
            crowd=np.pad(example.crowd, spare),
        )


def stack(examples: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *values: np.stack(values), *examples)


def shuffled_batches(examples: Sequence[Any], batch_size: int, *, seed: int) -> "grain.MapDataset":
    """Makes endless batches, shuffled in each epoch. Batch `i` depends only on `i` and the seed."""
    import grain

    from jaxvision.data.shares import Batches

    indices = grain.MapDataset.range(len(examples)).shuffle(seed).repeat()
    choices = indices.batch(batch_size, drop_remainder=True)
    fixed = examples if isinstance(examples, CachedSequence | list | np.ndarray) else None
    return Batches(choices, lambda chosen: stack([examples[i] for i in chosen.tolist()]), fixed)


def count_readers(item_bytes: int) -> int:
    """Counts the threads that read ahead: one a core, if their items fit in a tenth of memory."""
    room = backend.host_bytes() // (10 * jax.process_count() * max(item_bytes, 1))
    return max(2, min(max(backend.usable_cores(), _FEWEST_READERS), room))


def prefetched(items: "grain.MapDataset") -> Generator[Any]:
    """Yields the items in order, made a little ahead by background threads."""
    import grain

    if not len(items):
        return
    readers = count_readers(bytes_of(first := items[0]))
    options = grain.ReadOptions(num_threads=readers, prefetch_buffer_size=readers)
    iterator = iter(items[1:].to_iter_dataset(options))
    try:
        yield first
        yield from iterator
    finally:
        iterator.close()


def batches_in_order(examples: Sequence[Any], batch_size: int) -> Iterator[tuple[range, Any]]:
    """Yields each batch of one pass with its examples' indices. Repeats fill up the last."""
    import grain

    def read(start: int) -> tuple[range, Any]:
        indices = range(start, min(start + batch_size, len(examples)))
        rows = [examples[index] for index in indices]
        return indices, stack(rows + rows[-1:] * (batch_size - len(rows)))

    return prefetched(grain.MapDataset.range(0, len(examples), batch_size).map(read))
