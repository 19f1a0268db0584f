"""Small images from a zip archive, as tensors, and shaken."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from benchmarks.peers.fitting import DEVICE


def read_zip(path: Path, mode: str = "RGB", side: int | None = None) -> dict[str, np.ndarray]:
    def read(content: bytes) -> np.ndarray:
        image = Image.open(io.BytesIO(content)).convert(mode)
        return np.atleast_3d(image.resize((side, side), Image.BILINEAR) if side else image)

    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith((".jpg", ".png")))
        return {name: read(archive.read(name)) for name in names}


def normalize(pixels: Tensor) -> Tensor:
    return (pixels / 255 - 0.45) / 0.225


def as_batch(images: Iterable[np.ndarray]) -> Tensor:
    return normalize(torch.tensor(np.stack(list(images)), device=DEVICE).permute(0, 3, 1, 2))


def jitter(images: Tensor, amount: float) -> tuple[Tensor, Tensor]:
    """A random affine warp of each image, and the matrices from its output to its input."""
    noise = 2 * torch.rand(len(images), 2, 3, device=DEVICE) - 1
    matrices = torch.eye(2, 3, device=DEVICE) + amount * noise
    grid = functional.affine_grid(matrices, images.shape, align_corners=False)
    warped = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return warped, matrices
