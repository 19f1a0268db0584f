"""The settings of `jaxvision train landmarks`."""

import dataclasses
from pathlib import Path

from jaxvision.config.locating import LocatingConfig
from jaxvision.config.training import BackboneName


@dataclasses.dataclass(frozen=True, kw_only=True)
class LandmarksConfig(LocatingConfig):
    """Train a network that finds the points of a face or a body."""

    data: str
    """A CSV of points, COCO keypoints, a folder with either, or "synthetic"."""
    images: Path | None = None
    """The folder or zip archive of the pictures, if they do not lie beside the labels."""
    backbone: BackboneName | None = None  # type: ignore[assignment]
    """The ResNets start from ImageNet weights, tiny from random ones. Derived if not given."""
