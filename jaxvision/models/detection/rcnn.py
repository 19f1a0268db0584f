"""R-CNN, Fast R-CNN and Faster R-CNN: three ways from an image to regions for one box head."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.config.backbones import STRIDES
from jaxvision.models.backbones import features_of
from jaxvision.models.detection.fpn import FeaturePyramid
from jaxvision.models.detection.heads import (
    BoxHead,
    ProposalNetwork,
    clip_to_images,
    select_proposals,
)

type Candidates = tuple[Array, Array, Array]
"""Boxes, scores and labels before non-maximum suppression."""

_MIN_SIDE = 1e-2

_SAMPLES = 2
"""Across and down each bin, as in torchvision."""

_CONTEXT = 0.125
"""R-CNN's crops reach this share of a proposal's size beyond each of its sides."""


class Proposed(NamedTuple):
    """Images with their proposals, `[batch, regions, 4]`, among which flat boxes are padding."""

    images: Any
    proposals: Any


class Padded(NamedTuple):
    """Images that fill only the top left (height, width) of their canvas."""

    images: Any
    sizes: Any


def whole_sizes(images: Array) -> Array:
    return jnp.tile(np.array(images.shape[1:3]), (len(images), 1))


class FastRcnn(nnx.Module):
    """Runs the backbone once, and pools each proposal from its features (Girshick, 2015)."""

    def __init__(
        self, backbone: Any, pyramid: FeaturePyramid, head: BoxHead, pooled_size: int
    ) -> None:
        self.backbone, self.pyramid, self.head = backbone, pyramid, head
        self.pooled_size = pooled_size

    def features(self, images: Array) -> list[Array]:
        """Computes what does not depend on the regions."""
        return self.pyramid(features_of(self.backbone, images))

    def pool(self, features: list[Array], regions: Array) -> Array:
        # Stride 64 is no stage's, and serves only to propose.
        strides = tuple(stride for stride in self.pyramid.strides if stride in STRIDES)
        options = {"strides": strides, "output_size": self.pooled_size, "sampling_ratio": _SAMPLES}
        return ops.pyramid_roi_align(features[: len(strides)], regions, **options)

    def classify_regions(self, features: list[Array], regions: Array, sizes: Array) -> Candidates:
        """Runs the box head, and gives a candidate for each region and class."""
        logits, deltas = self.head(self.pool(features, regions))
        batch, _, classes, _ = deltas.shape
        boxes = ops.decode_deltas(deltas, regions[:, :, None], weights=BoxHead.CODER_WEIGHTS)
        boxes, usable = clip_to_images(boxes, sizes, _MIN_SIDE)
        scores = jax.nn.softmax(logits)[..., 1 : 1 + classes]
        labels = jnp.where(usable, jnp.arange(classes), -1)
        return boxes.reshape(batch, -1, 4), scores.reshape(batch, -1), labels.reshape(batch, -1)

    def candidates(self, inputs: Any) -> Candidates:
        images, proposals = inputs
        return self.classify_regions(self.features(images), proposals, whole_sizes(images))


class Rcnn(FastRcnn):
    """Warps each proposal to a square and runs the backbone on that (Girshick et al., 2014)."""

    def features(self, images: Array) -> list[Array]:
        return [images]

    def pool(self, features: list[Array], regions: Array) -> Array:
        margin = _CONTEXT * ops.box_sizes(regions)
        windows = regions + jnp.concatenate([-margin, margin], axis=-1)
        side = self.pooled_size * self.pyramid.strides[0]
        (images,) = features
        crops = ops.roi_align(
            images, windows, output_size=side, sampling_ratio=_SAMPLES, aligned=True
        )
        (pooled,) = super().features(crops.reshape(-1, side, side, 3))
        return pooled.reshape(*regions.shape[:2], *pooled.shape[1:])


class FasterRcnn(FastRcnn):
    """Fast R-CNN with a network that proposes from the same features (Ren et al., 2015).

    The best `per_level` anchors of each level go into NMS, and `proposals` come out.
    """

    def __init__(self, *parts: Any, rpn: ProposalNetwork, per_level: int, proposals: int) -> None:
        super().__init__(*parts)
        self.rpn, self.per_level, self.proposals = rpn, per_level, proposals

    def propose(self, levels: list, sizes: Array) -> Array:
        return select_proposals(levels, sizes, per_level=self.per_level, count=self.proposals)

    def candidates(self, inputs: Array | Padded) -> Candidates:
        images, sizes = inputs if isinstance(inputs, tuple) else (inputs, whole_sizes(inputs))
        features = self.features(images)
        proposals = self.propose(self.rpn(features, images.shape[1:3]), sizes)
        return self.classify_regions(features, proposals, sizes)
