"""Labelled images, whatever format they came from."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from jaxvision.data.io.images import ImageSource, image_size, read_image
from jaxvision.data.splits import Problem
from jaxvision.errors import UserError


def areas_of(boxes: np.ndarray) -> np.ndarray:
    return abs((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Example:
    """One image and its objects. The pixels are read when `image` is asked for."""

    id: int | str
    """The source's own id of the image."""
    origin: str
    """Where its labels stand, for messages."""
    locate: Callable[[], ImageSource] = dataclasses.field(repr=False)
    size: tuple[int, int]
    """Height and width of the upright image."""
    boxes: np.ndarray
    """`[objects, 4]`: `xyxy` in pixels."""
    labels: np.ndarray
    """`[objects]`: indices into the data set's classes."""
    difficult: np.ndarray
    crowd: np.ndarray
    areas: np.ndarray
    """What COCO's size ranges go by: the source's own figure, else the box's area."""

    @classmethod
    def of(cls, *, boxes: Any, labels: Any, **fields: Any) -> "Example":
        """Takes lists in place of arrays, and fills in the flags and areas that are left out."""
        boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
        for flag in ("difficult", "crowd"):
            fields[flag] = np.asarray(fields.get(flag, np.zeros(len(boxes))), bool)
        if "areas" not in fields:
            fields["areas"] = areas_of(boxes)
        return cls(boxes=boxes, labels=np.asarray(labels, np.int32), **fields)

    def checked_source(self) -> ImageSource:
        """Returns the image's source, after checking that it has the size that its labels state."""
        source = self.locate()
        height, width = image_size(source)
        if (height, width) != self.size:
            raise UserError(
                f"{self.origin}: the labels are for an image of {self.size[1]} x {self.size[0]}, "
                f"but upright it is {width} x {height}; was it resized or turned after labelling?"
            )
        return source

    @property
    def image(self) -> np.ndarray:
        return read_image(self.checked_source())


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset(Sequence[Example]):
    examples: Sequence[Example] = dataclasses.field(repr=False)
    classes: list[str]
    source_ids: list[int] | None = None
    """The source's own number for each class, where it has any."""
    problems: Sequence[Problem] = dataclasses.field(default=(), repr=False)

    def __len__(self) -> int:
        return len(self.examples)

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples)

    def __getitem__(self, index: Any) -> Any:
        return (
            self.subset(self.examples[index]) if isinstance(index, slice) else self.examples[index]
        )

    @property
    def category_ids(self) -> list[int]:
        """The number of each class in a COCO results file."""
        return self.source_ids or list(range(len(self.classes)))

    def subset(self, examples: Iterable[Example]) -> "Dataset":
        return Dataset(list(examples), self.classes, self.source_ids)

    def with_problems(self, problems: Iterable[Problem]) -> "Dataset":
        return dataclasses.replace(self, problems=[*self.problems, *problems])

    def column(self, field: str) -> np.ndarray:
        """Concatenates one field of all objects in the data set, such as "boxes" or "labels"."""
        return np.concatenate([getattr(example, field) for example in self.examples])

    def image_of_each_object(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), [len(example.labels) for example in self.examples])

    def image_sizes(self) -> np.ndarray:
        return np.array([example.size for example in self.examples])

    def with_classes(self, classes: list[str]) -> "Dataset":
        """Relabels the objects by their place in `classes`, which holds all the old names."""
        if classes == self.classes:
            return self
        places = {name: label for label, name in enumerate(classes)}
        new = np.array([places[name] for name in self.classes], np.int32)
        examples = [dataclasses.replace(e, labels=new[e.labels]) for e in self.examples]
        return Dataset(examples, classes, self._ids_for(classes), self.problems)

    def _ids_for(self, classes: list[str]) -> list[int] | None:
        if not self.source_ids:
            return None
        known, unused = (
            dict(zip(self.classes, self.source_ids, strict=True)),
            max(self.source_ids) + 1,
        )
        return [known.get(name, unused + label) for label, name in enumerate(classes)]

    def fingerprint(self) -> str:
        """Hashes the ids and the labels."""
        digest = hashlib.sha256(repr((self.classes, [e.id for e in self.examples])).encode())
        for values in (self.column("boxes"), self.column("labels"), self.image_of_each_object()):
            digest.update(values.astype("<f8").tobytes())
        return digest.hexdigest()[:16]


def fingerprint(*datasets: Dataset) -> str:
    return "".join(dataset.fingerprint() for dataset in datasets)


def cut(example: Example, windows: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    """Crops `xyxy` windows and resizes them, decoding the image no finer than they need."""
    zoom = min(1, 2 * size[1] / (windows[:, 2] - windows[:, 0]).min())
    height, width = np.ceil(zoom * np.array(example.size)).astype(int).tolist()
    image = Image.fromarray(read_image(example.checked_source(), size=(height, width)))
    regions = np.clip(windows / (example.size[::-1] * 2), 0, 1) * ([width, height] * 2)
    smoothing = Image.Resampling.BILINEAR
    return [np.array(image.resize(size[::-1], smoothing, box)) for box in regions.tolist()]
