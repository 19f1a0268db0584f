"""Reads data sets in any format, splits them, and makes augmented batches of them."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxvision.data.arrays import from_arrays
from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.boxes.splits import Splits, load
from jaxvision.data.identities import People
from jaxvision.data.identities.drawings import read_drawing
from jaxvision.data.identities.splits import PeopleSplits
from jaxvision.data.io.images import read_image
from jaxvision.data.keypoints import Subject, Subjects
from jaxvision.data.keypoints.splits import SubjectSplits
from jaxvision.data.letterbox import Letterbox
from jaxvision.data.proposals import selective_search
from jaxvision.data.writers import write_labels

if TYPE_CHECKING:
    from jaxvision.data.augmentation import (
        Augmentation,
        augment,
        augment_images,
        augment_points,
        move_points,
    )
    from jaxvision.data.backgrounds import Backgrounds
    from jaxvision.data.batches import Batch, Canvases, batches_in_order, shuffled_batches
    from jaxvision.data.identities.batches import LabelledImages, Portraits, people_batches
    from jaxvision.data.keypoints.batches import PointBatch, PointCanvases

__all__ = [
    "Augmentation",
    "Backgrounds",
    "Batch",
    "Canvases",
    "Dataset",
    "Example",
    "LabelledImages",
    "Letterbox",
    "People",
    "PeopleSplits",
    "PointBatch",
    "PointCanvases",
    "Portraits",
    "Splits",
    "Subject",
    "SubjectSplits",
    "Subjects",
    "augment",
    "augment_images",
    "augment_points",
    "batches_in_order",
    "from_arrays",
    "load",
    "move_points",
    "people_batches",
    "read_drawing",
    "read_image",
    "selective_search",
    "shuffled_batches",
    "write_labels",
]
_NEED_JAX = ("batches", "keypoints.batches", "identities.batches", "backgrounds", "augmentation")


def __getattr__(name: str) -> Any:
    """Imports the modules that load JAX on use, since reading labels does without it."""
    for module in _NEED_JAX if name in __all__ else ():
        if hasattr(found := importlib.import_module(f"{__name__}.{module}"), name):
            return getattr(found, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
