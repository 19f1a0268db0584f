"""Batches of which each process can read just its own share."""

from collections.abc import Callable
from typing import Any

import grain
import jax


class Batches(grain.MapDataset):
    """Batch `i` is `read(choices[i])`: which examples it holds is settled before any is read."""

    def __init__(self, choices: grain.MapDataset, read: Callable[[Any], Any]) -> None:
        super().__init__(choices)
        self.choices, self.read = choices, read

    def __len__(self) -> int:
        return len(self.choices)

    def __getitem__(self, index: Any) -> Any:
        return self.slice(index) if isinstance(index, slice) else self.read(self.choices[index])


def share_of(batches: grain.MapDataset, index: int, count: int) -> grain.MapDataset:
    """Takes part `index` of `count` of each batch. Only `Batches` avoid reading the rest."""

    def part(rows: Any) -> Any:
        return rows[index * len(rows) // count : (index + 1) * len(rows) // count]

    if isinstance(batches, Batches):
        return Batches(batches.choices.map(part), batches.read)
    return batches.map(lambda batch: jax.tree.map(part, batch))
