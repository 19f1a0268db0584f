"""Files to examples to batches."""

from jaxvision.data.augmentation import Augmentation, augment, augment_images, move_points
from jaxvision.data.batches import Batch, Canvases, batches_in_order, shuffled_batches
from jaxvision.data.dataset import Dataset, Example
from jaxvision.data.images import read_image
from jaxvision.data.letterbox import Letterbox
from jaxvision.data.loading import Splits, load
from jaxvision.data.people import People
from jaxvision.data.people_splits import PeopleSplits
from jaxvision.data.portraits import Portraits, people_batches

__all__ = [
    "Augmentation",
    "Batch",
    "Canvases",
    "Dataset",
    "Example",
    "Letterbox",
    "People",
    "PeopleSplits",
    "Portraits",
    "Splits",
    "augment",
    "augment_images",
    "batches_in_order",
    "load",
    "move_points",
    "people_batches",
    "read_image",
    "shuffled_batches",
]
