"""Trains a peer for a fixed time, and prints its test scores as JSON.

    python -m benchmarks.peers PEER DATA [--seconds 300] [--size 320]

A detector's DATA is any source of boxes that jaxvision reads. The peer trains on the images that
`jaxvision train` takes, and is scored on those of `jaxvision evaluate`. The scores are those of the
last weights, so nothing is chosen on these images.
"""

import json
from pathlib import Path
from typing import Literal

import torch
import tyro

from benchmarks.peers import detr, embeddings, faster_rcnn, landmarks, yolo


def main(
    peer: Literal["yolo", "detr", "faster-rcnn", "faces", "omniglot", "landmarks"],
    data: Path,
    /,
    seconds: float = 300,
    size: int = 320,
    images: Path | None = None,
) -> None:
    """--size is a detector's long side. --images is the zip of the images, for landmarks."""
    torch.manual_seed(0)
    peers = {
        "yolo": lambda: yolo.score(data, seconds, size),
        "detr": lambda: detr.score(data, seconds, size),
        "faster-rcnn": lambda: faster_rcnn.score(data, seconds, size),
        "faces": lambda: embeddings.score_faces(data, seconds),
        "omniglot": lambda: embeddings.score_omniglot(data, seconds),
        "landmarks": lambda: landmarks.score(data, images or data / "faces.zip", seconds),
    }
    print(json.dumps({name: round(float(x), 4) for name, x in peers[peer]().items()}))


if __name__ == "__main__":
    tyro.cli(main)
