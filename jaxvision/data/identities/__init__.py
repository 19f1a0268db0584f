"""Images labelled by who is in them, and the pairs and trials that they are tested on."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxvision.data.io.images import ImageSource, naming
from jaxvision.data.splits import in_fixed_order
from jaxvision.errors import UserError


class Face(NamedTuple):
    person: str
    origin: str
    """Where the image is, for messages."""
    locate: Callable[[], ImageSource]

    def read[Result](self, reader: Callable[[ImageSource], Result]) -> Result:
        """Applies `reader` to the image. An error names the image even if it has no path."""
        with naming(self.origin):
            return reader(self.locate())


class Trial(NamedTuple):
    """Indices of one image of each of several people, and of the images to be named."""

    enrolled: np.ndarray
    queries: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    faces: Sequence[Face] = dataclasses.field(repr=False)
    pairs: np.ndarray | None = dataclasses.field(default=None, repr=False)
    """`[pairs, 2]`: indices of the faces, where the source prescribes pairs."""
    trials: Sequence[Trial] = dataclasses.field(default=(), repr=False)
    """The one-shot trials that the source prescribes."""

    def __len__(self) -> int:
        return len(self.faces)

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """Maps each person to the indices of their faces."""
        groups: dict[str, list[int]] = {}
        for index, face in enumerate(self.faces):
            groups.setdefault(face.person, []).append(index)
        return groups

    @cached_property
    def labels(self) -> np.ndarray:
        numbers = {name: label for label, name in enumerate(self.groups)}
        return np.array([numbers[face.person] for face in self.faces], np.int32)

    def only(self, names: Collection[str]) -> "People":
        return People([face for face in self.faces if face.person in names])

    def without(self, names: Collection[str]) -> "People":
        """Takes these people out. Pairs and trials stay only if that is nobody."""
        rest = self.groups.keys() - names
        return self if len(rest) == len(self.groups) else self.only(rest)

    def with_several_images(self) -> "People":
        return self.only({name for name, group in self.groups.items() if len(group) > 1})

    def sample(self, *, each: int, total: int) -> "People":
        """Makes a fixed choice of up to `each` images a person, and about `total` in all."""
        faces: list[Face] = []
        for name in in_fixed_order(self.groups):
            if len(faces) < total:
                faces += [self.faces[index] for index in self.groups[name][:each]]
        return People(faces)

    def fingerprint(self) -> str:
        """Hashes who is in each image."""
        return hashlib.sha256(ascii([face.person for face in self.faces]).encode()).hexdigest()[:16]

    def require(self, count: int, source: str, purpose: str) -> None:
        """Raises a UserError unless `count` people have two images or more."""
        repeated = len(self.with_several_images().groups)
        if repeated == 0 and len(self.groups) > 1:
            raise UserError(
                f"{source}: nobody has two images; {purpose} needs {count} people who have"
            )
        if repeated < count:
            raise UserError(
                f"{source}: too few people: {purpose} needs {count} with two images or more, "
                f"and there {'is' if repeated == 1 else 'are'} {repeated}"
            )
