"""Work on the host that goes on while the network runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")


def map_ahead(
    function: Callable[[Item], Done], items: Iterable[Item], depth: int, threads: int | None = None
) -> Iterator[Done]:
    """`map` on other threads, never more than `depth` items ahead. One thread works in order."""
    with ThreadPoolExecutor(threads) as pool:
        futures = (pool.submit(function, item) for item in items)
        ahead = deque(islice(futures, depth))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft().result()


def prefetch(items: Iterator[Item], depth: int) -> Iterator[Item]:
    """Draws `items`, none of which is None, on another thread."""
    for item in map_ahead(lambda _: next(items, None), repeat(None), depth, threads=1):
        if item is None:
            return
        yield item
