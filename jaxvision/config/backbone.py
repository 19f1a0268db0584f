"""The settings of the tasks that train a head on a backbone's features."""

import dataclasses

from jaxvision.config.training import BackboneName, TrainConfig, require


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackboneConfig(TrainConfig):
    backbone: BackboneName = "resnet18"
    """The ResNets start from ImageNet weights. tiny starts from random ones, with no download."""
    frozen_stages: int | None = None
    """How many of a pretrained backbone's four stages stay fixed. Derived if not given."""
    flip: bool = True
    """Mirror half of the training images. Turn it off where left and right are classes."""

    def check(self) -> None:
        super().check()
        require(not (self.weights and self.init), "weights", "left out with --init", self.weights)
        size, frozen = self.image_size, self.frozen_stages
        require(size is None or 32 <= size <= 4096, "image_size", "from 32 to 4096", size)
        require(frozen is None or 0 <= frozen <= 4, "frozen_stages", "from 0 to 4", frozen)
        if self.backbone == "tiny":
            require(not frozen, "frozen_stages", "0 for tiny, which is not pretrained", frozen)
            require(not self.weights, "weights", "left out for tiny", self.weights)
