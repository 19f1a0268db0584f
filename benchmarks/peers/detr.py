"""`transformers`' DETR, fine-tuned from COCO with a new classifier and a frozen backbone."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from transformers import AutoImageProcessor, DetrForObjectDetection

from benchmarks.peers.boxes import coco_scores, objects_of, read_splits
from benchmarks.peers.fitting import DEVICE, RNG, fit
from jaxvision.data.boxes import Example

NAME = "facebook/detr-resnet-50"
BATCH = 8 if DEVICE == "cuda" else 2


def _maybe_mirrored(example: Example) -> tuple[Image.Image, dict]:
    image, (corners, labels) = Image.fromarray(example.image), objects_of(example)
    first, last = np.split(corners / np.tile(image.size, 2), 2, axis=1)
    boxes = np.hstack([(first + last) / 2, last - first])
    if RNG.random() < 0.5:
        image, boxes[:, 0] = ImageOps.mirror(image), 1 - boxes[:, 0]
    return image, {
        "boxes": torch.tensor(boxes, dtype=torch.float32, device=DEVICE),
        "class_labels": torch.tensor(labels, dtype=torch.long, device=DEVICE),
    }


def score(source: Path, seconds: float, size: int) -> dict[str, float]:
    train, test = read_splits(source)
    network = DetrForObjectDetection.from_pretrained(
        NAME, id2label=dict(enumerate(train.classes)), ignore_mismatched_sizes=True
    ).to(DEVICE)
    network.model.backbone.requires_grad_(False)  # A CPU then takes more steps.
    limits = {"shortest_edge": size, "longest_edge": size}
    processor = AutoImageProcessor.from_pretrained(NAME, size=limits)

    def next_loss() -> Tensor:
        chosen = RNG.choice(len(train), BATCH, replace=False)
        images, labels = zip(*(_maybe_mirrored(train[i]) for i in chosen), strict=True)
        return network(
            **processor(list(images), return_tensors="pt").to(DEVICE), labels=labels
        ).loss

    @torch.no_grad()
    def detect(example: Example) -> tuple:
        image = Image.fromarray(example.image)
        outputs = network(**processor(image, return_tensors="pt").to(DEVICE))
        (found,) = processor.post_process_object_detection(outputs, 0.001, [image.size[::-1]])
        return tuple(found[name].cpu() for name in ("boxes", "scores", "labels"))

    steps = fit(network, next_loss, seconds, 5e-5)
    return coco_scores(test, map(detect, test)) | {"epochs": steps * BATCH / len(train)}
