"""Images a second that the input pipeline gives to a step that costs nothing, by number of cores.

python -m benchmarks.feeding [SOURCE] [--size 640] [--batch-size 16] [--seconds 5]

Without a source it reads generated JPEG files. It needs Linux, to limit itself to some cores.
"""

import os
import time
from contextlib import closing
from itertools import islice

import tyro

from benchmarks.generated import scenes
from benchmarks.timing import print_header, print_row
from jaxvision import data
from jaxvision.training.feeding import feed


def images_a_second(examples: data.Canvases, batch_size: int, seconds: float) -> float:
    with closing(feed(data.shuffled_batches(examples, batch_size, seed=0))) as stream:
        for _ in islice(stream, 8 + len(examples) // batch_size):  # Fills whatever cache there is.
            pass
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            count += len(next(stream).images)
    return count / elapsed


def main(
    source: str | None = None, /, size: int = 640, batch_size: int = 16, seconds: float = 5
) -> None:
    dataset, cores = data.load(source or scenes())[:200], sorted(os.sched_getaffinity(0))
    print_header("cores", "images a second from files", "from the cache")
    for count in sorted({len(cores), *(2**power for power in range(len(cores).bit_length()))}):
        os.sched_setaffinity(0, cores[:count])  # The threads that read inherit this.
        sets = (data.Canvases(dataset, (size, size), cache_bytes=kept) for kept in (0, None))
        print_row(count, *(f"{images_a_second(x, batch_size, seconds):,.0f}" for x in sets))


if __name__ == "__main__":
    tyro.cli(main)
