"""`transformers`' DETR, fine-tuned from COCO with a new classifier and a frozen backbone."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from transformers import AutoImageProcessor, DetrForObjectDetection

from benchmarks.peers.fitting import DEVICE, RNG, fit
from benchmarks.peers.voc import Labelled, coco_scores, read_splits

NAME = "facebook/detr-resnet-50"
BATCH = 8 if DEVICE == "cuda" else 2


def _maybe_mirrored(example: Labelled, classes: list[str]) -> tuple[Image.Image, dict]:
    image = Image.open(example.path).convert("RGB")
    first, last = np.split(example.boxes / np.tile(image.size, 2), 2, axis=1)
    boxes = np.hstack([(first + last) / 2, last - first])
    if RNG.random() < 0.5:
        image, boxes[:, 0] = ImageOps.mirror(image), 1 - boxes[:, 0]
    labels = [classes.index(name) for name in example.names]
    return image, {
        "boxes": torch.tensor(boxes, dtype=torch.float32, device=DEVICE),
        "class_labels": torch.tensor(labels, dtype=torch.long, device=DEVICE),
    }


def score(root: Path, seconds: float, size: int) -> dict[str, float]:
    train, test, classes = read_splits(root)
    network = DetrForObjectDetection.from_pretrained(
        NAME, id2label=dict(enumerate(classes)), ignore_mismatched_sizes=True
    ).to(DEVICE)
    network.model.backbone.requires_grad_(False)  # A CPU then takes more steps.
    limits = {"shortest_edge": size, "longest_edge": size}
    processor = AutoImageProcessor.from_pretrained(NAME, size=limits)

    def next_loss() -> Tensor:
        chosen = RNG.choice(len(train), BATCH, replace=False)
        images, labels = zip(*(_maybe_mirrored(train[i], classes) for i in chosen), strict=True)
        return network(
            **processor(list(images), return_tensors="pt").to(DEVICE), labels=labels
        ).loss

    @torch.no_grad()
    def detect(example: Labelled) -> tuple:
        image = Image.open(example.path).convert("RGB")
        outputs = network(**processor(image, return_tensors="pt").to(DEVICE))
        (found,) = processor.post_process_object_detection(outputs, 0.001, [image.size[::-1]])
        return tuple(found[name].cpu() for name in ("boxes", "scores", "labels"))

    steps = fit(network, next_loss, seconds, 5e-5)
    return coco_scores(test, classes, map(detect, test)) | {"epochs": steps * BATCH / len(train)}
