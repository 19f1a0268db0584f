"""Getting batches to the devices ahead of time, and in a size that they have room for."""

import itertools
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import jax

from jaxvision import backend
from jaxvision.data.batches import bytes_of, prefetched, stack
from jaxvision.errors import is_out_of_memory
from jaxvision.training.distributed import gather
from jaxvision.training.state import TrainState, on_all_devices, spread
from jaxvision.training.step import Step

if TYPE_CHECKING:
    import grain

_RESIDENT_SHARE = 0.05
"""A data set stays on the devices if it takes no more than this share of one's memory."""


@jax.jit
def _take(table: Any, indices: Any) -> Any:
    return jax.tree.map(lambda column: column[indices], table)


def _resident_table(batches: "grain.MapDataset") -> Any:
    """Puts a copy of all the examples on each device, if they never change and are few enough."""
    import grain

    examples = getattr(batches, "fixed_examples", None)
    room = _RESIDENT_SHARE * backend.device_bytes()
    if examples is None or len(examples) * bytes_of(examples[0]) > room:
        return None
    return on_all_devices(stack(list(prefetched(grain.MapDataset.source(examples)))))


def _one_ahead(place: Callable[[Any], Any], items: Generator) -> Generator[Any]:
    """Starts each copy to the devices before the step that precedes it. Copies do not block."""
    with closing(items):
        placed = itertools.chain(map(place, items), [None])
        yield from (item for item, _ in itertools.pairwise(placed))


def feed(batches: Any, start: int = 0) -> Generator[Any]:
    """Yields the batches from `start` on. Accelerators get each before they need it."""
    if backend.on_cpu():
        return prefetched(batches[start:])
    if (table := _resident_table(batches)) is None:
        return _one_ahead(spread, prefetched(batches[start:]))
    take = partial(_take, table)
    return _one_ahead(lambda chosen: take(spread(chosen)), prefetched(batches.choices[start:]))


def has_room(state: TrainState, step: Step, batches: "grain.MapDataset") -> bool:
    """Tries a step, whose result is dropped, and tells whether every process had the memory.

    The step must use this process's devices alone. In a step of all devices, the other processes
    would wait for ever for the gradients of one that has failed.
    """
    try:
        with closing(feed(batches)) as stream:
            jax.block_until_ready(step(state, next(stream)))
        fits = True
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        fits = False
    return bool(gather(fits).all())
