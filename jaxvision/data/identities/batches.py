"""People's images at one size, and batches of P people x K images."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxvision.data.batches import CachedSequence
from jaxvision.data.identities import People
from jaxvision.data.io.images import ImageSource

if TYPE_CHECKING:
    import grain


ORIENTATIONS = 8
"""Four quarter turns, each as it is and mirrored. The first two are upright."""

_ENDLESS = 2**31


class LabelledImages(NamedTuple):
    images: Any
    labels: Any


class Portraits(CachedSequence[np.ndarray]):
    """People's images as `prepare` makes them, all of one size. What is not cached streams."""

    def __init__(self, people: People, prepare: Callable[[ImageSource], np.ndarray]) -> None:
        self.people, self._prepare = people, prepare
        super().__init__(len(people))

    def paint(self, index: int) -> np.ndarray:
        return self.people.faces[index].read(self._prepare)


def orient(images: Any, orientation: int) -> Any:
    """Turns NumPy or JAX images `[..., side, side, 3]` into one of the `ORIENTATIONS`."""
    images = images[..., ::-1, :] if orientation & 1 else images
    images = images[..., ::-1, :, :] if orientation & 2 else images
    return images.swapaxes(-3, -2) if orientation & 4 else images


def people_batches(
    portraits: Portraits, *, people: int, each: int, orientations: int = 1, seed: int
) -> "grain.MapDataset":
    """Samples endless P x K batches, of `people` x `each` images, from the seed alone.

    People are drawn by the square root of their number of images, so that neither the most
    photographed nor the least fill the batches. Those with one image make no pair and are left
    out. With `orientations`, each turn and mirror image of a person is a class of its own.
    """
    import grain

    from jaxvision.data.shares import Batches

    groups = [group for group in portraits.people.groups.values() if len(group) > 1]
    chances = np.sqrt(np.repeat([len(group) for group in groups], orientations))
    chances /= chances.sum()

    def choose(index: int) -> list[tuple[int, int]]:
        rng = np.random.default_rng([seed, index])
        classes = rng.choice(len(chances), min(people, len(chances)), replace=False, p=chances)
        classes = np.resize(classes, people).astype(np.int32)
        return [
            (face, label)
            for label in classes.tolist()
            for face in np.resize(rng.permutation(groups[label // orientations]), each).tolist()
        ]

    def read(chosen: list[tuple[int, int]]) -> LabelledImages:
        images = [orient(portraits[face], label % orientations) for face, label in chosen]
        return LabelledImages(np.stack(images), np.array(chosen, np.int32)[:, 1])

    return Batches(grain.MapDataset.range(_ENDLESS).map(choose), read)
