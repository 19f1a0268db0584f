"""torchvision's Faster R-CNN on an ImageNet ResNet-18."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms.functional import to_tensor

from benchmarks.peers.boxes import coco_scores, objects_of, read_splits
from benchmarks.peers.fitting import DEVICE, RNG, fit, with_imagenet_weights
from jaxvision.data.boxes import Example

BATCH = 8 if DEVICE == "cuda" else 2
_KEPT_IMAGES = 500


def backbone(**options: Any) -> nn.Module:
    pyramid = resnet_fpn_backbone(backbone_name="resnet18", weights=None, **options)
    with_imagenet_weights(pyramid.body)
    return pyramid


def _read(example: Example) -> Tensor:
    return to_tensor(example.image).to(DEVICE)


def _maybe_mirrored(image: Tensor, example: Example) -> tuple[Tensor, dict]:
    boxes, labels = objects_of(example)
    if RNG.random() < 0.5:
        image = image.flip(-1)
        boxes = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [image.shape[-1], 0] * 2
    return image, {
        "boxes": torch.tensor(boxes, dtype=torch.float32, device=DEVICE),
        "labels": torch.tensor(labels + 1, dtype=torch.long, device=DEVICE),
    }


def score(source: Path, seconds: float, size: int) -> dict[str, float]:
    train, test = read_splits(source)
    sizes = {"min_size": tuple(int(size * x) for x in (0.6, 0.675, 0.75)), "max_size": size}
    network = FasterRCNN(backbone(), len(train.classes) + 1, **sizes, box_score_thresh=0.001)
    network.to(DEVICE)
    read = lru_cache(_KEPT_IMAGES)(_read)

    def next_loss() -> Tensor:
        chosen = RNG.choice(len(train), BATCH, replace=False)
        batch = [_maybe_mirrored(read(train[i]), train[i]) for i in chosen]
        return sum(network(*map(list, zip(*batch, strict=True))).values())

    steps = fit(network, next_loss, seconds, 2e-4)
    with torch.no_grad():
        outputs = [network([_read(example)])[0] for example in test]
    found = ((x["boxes"].cpu(), x["scores"].cpu(), x["labels"].cpu() - 1) for x in outputs)
    return coco_scores(test, found) | {"epochs": steps * BATCH / len(train)}
