"""Work on the host that goes on while the network runs."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat


def map_ahead[Item, Done](
    function: Callable[[Item], Done], items: Iterable[Item], depth: int, threads: int | None = None
) -> Iterator[Done]:
    """`map` on other threads, never more than `depth` items ahead. One thread works in order."""
    pool, is_finalizing = ThreadPoolExecutor(threads), sys.is_finalizing
    try:
        futures = (pool.submit(function, item) for item in items)
        ahead = deque(islice(futures, depth))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft().result()
    finally:
        if not is_finalizing():  # Python closes a half-read stream when threads can do no more.
            pool.shutdown(cancel_futures=True)


def prefetch[Item](items: Iterator[Item], depth: int) -> Iterator[Item]:
    """Draws `items`, none of which is None, on another thread."""
    for item in map_ahead(lambda _: next(items, None), repeat(None), depth, threads=1):
        if item is None:
            return
        yield item
