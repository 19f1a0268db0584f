"""Batches of which a part can be read alone: a process's share, or what fits on the devices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import grain
import jax


class Batches(grain.MapDataset):
    """Batch `i` is `read(choices[i])`: which examples it holds is settled before any is read."""

    def __init__(
        self,
        choices: grain.MapDataset,
        read: Callable[[Any], Any],
        fixed_examples: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(choices)
        self.choices, self.read = choices, read
        self.fixed_examples = fixed_examples
        """The examples, if the choices are their indices and each is the same at every reading."""

    def __len__(self) -> int:
        return len(self.choices)

    def __getitem__(self, index: Any) -> Any:
        return self.slice(index) if isinstance(index, slice) else self.read(self.choices[index])


def _part(rows: Any, index: int, count: int) -> Any:
    return rows[index * len(rows) // count : (index + 1) * len(rows) // count]


def _cut(batches: grain.MapDataset, count: int, place: Callable, length: int) -> grain.MapDataset:
    """Makes batch `i` from `place(i)`, which gives a batch and which of its `count` parts."""
    lazy = isinstance(batches, Batches)

    def part(i: int) -> Any:
        whole, index = place(i)
        if lazy:
            return _part(batches.choices[whole], index, count)
        return jax.tree.map(partial(_part, index=index, count=count), batches[whole])

    parts = grain.MapDataset.range(length).map(part)
    return Batches(parts, batches.read, batches.fixed_examples) if lazy else parts


def share_of(batches: grain.MapDataset, index: int, count: int) -> grain.MapDataset:
    """Gives part `index` of `count` of each batch. Any data set but `Batches` is read whole."""
    return _cut(batches, count, lambda i: (i, index), len(batches))


def in_parts(batches: grain.MapDataset, count: int) -> grain.MapDataset:
    """Cuts each batch into `count` smaller ones, which follow one another."""
    return _cut(batches, count, lambda i: divmod(i, count), min(count * len(batches), 2**62))
