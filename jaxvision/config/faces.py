"""The settings of `jaxvision train faces`."""

import dataclasses
import math
from pathlib import Path
from typing import Literal

from jaxvision.config.backbones import BackboneName, is_pretrained
from jaxvision.config.training import TrainConfig, require, require_positive

LossName = Literal["arcface", "semi_hard", "all", "hard", "random", "contrastive", "pairs"]
DEFAULT_FALSE_ACCEPT_RATE = 0.01


def require_rate(rate: float) -> None:
    require(0 < rate < 1, "false_accept_rate", "between 0 and 1", rate)


def require_threshold(threshold: float | None) -> None:
    require(threshold is None or 0 <= threshold < math.inf, "threshold", "0 or more", threshold)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FacesConfig(TrainConfig):
    """Train an embedding that tells people apart."""

    TASK = "faces"

    data: str | None = None
    """A folder or zip archive with one folder a person, "tfds:NAME" or "synthetic"."""
    backbone: BackboneName | None = None
    """The ResNets start from ImageNet weights, tiny from random ones. Derived if not given."""
    loss: LossName = "arcface"
    """ArcFace; semi-hard, all, the hardest or random triplets; contrastive; the pair classifier."""
    margin: float | None = None
    """Radians for ArcFace, a squared distance for triplets, a distance for contrastive pairs."""
    difference: Literal["absolute", "chi_squared"] = "absolute"
    """What the pair classifier looks at."""
    images_per_person: int | None = None
    """K in batches of P people x K images. Derived if not given."""
    embedding_size: int = 128
    """The length of an embedding. That of a drawing is eight times as long."""
    subject: Literal["photographs", "drawings"] | None = None
    """A mirrored photograph shows the same person; a mirrored or turned drawing is a new class.
    Measured from the images if not given."""
    align: Path | None = None
    """yunet or a landmarks run, by whose points every face is found, turned and scaled."""
    false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE
    """The share of strangers that the calibrated threshold lets in."""

    def check(self) -> None:
        super().check()
        require(not (self.weights and self.init), "weights", "left out with --init", self.weights)
        require_positive(self, "embedding_size")
        require_rate(self.false_accept_rate)
        size, each, margin = self.image_size, self.images_per_person, self.margin
        require(size is None or 32 <= size <= 512, "image_size", "from 32 to 512", size)
        require(each is None or each >= 2, "images_per_person", "2 or more", each)
        require(margin is None or 0 <= margin < 2, "margin", "0 or more and below 2", margin)
        require(not self.align or self.subject != "drawings", "align", "for faces", "drawings")
        pretrained = is_pretrained(self.backbone)
        require(
            pretrained or not self.weights,
            "weights",
            "given with a pretrained --backbone",
            self.backbone,
        )
