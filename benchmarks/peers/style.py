"""Style transfer by L-BFGS on the pixels, eager and in float32, with our default objective.

    python benchmarks/peers/style.py PHOTOGRAPH PAINTING --out PICTURE [--size 256] [--steps 300]

It is run as a script, so it imports none of its neighbours.
"""

from collections.abc import Callable
from pathlib import Path

import torch
import tyro
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors import safe_open
from torch import Tensor, nn
from torchvision.models import vgg
from torchvision.transforms import functional

_BETA = 100.0
_STYLE_LAYERS, _CONTENT_LAYER = (1, 6, 11, 18, 25), 20
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def vgg16() -> nn.Sequential:
    layers = vgg.make_layers(vgg.cfgs["D"])[: _STYLE_LAYERS[-1] + 1]
    with safe_open(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"), "pt") as file:
        layers.load_state_dict({k: file.get_tensor(f"features.{k}") for k in layers.state_dict()})
    return layers.to(_DEVICE).requires_grad_(False)


def normalize(images: Tensor) -> Tensor:
    return functional.normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def content_of(layers: nn.Sequential, images: Tensor) -> Tensor:
    return layers[: _CONTENT_LAYER + 1](normalize(images))


def _features(layers: nn.Sequential, images: Tensor) -> tuple[Tensor, list[Tensor]]:
    x, grams = normalize(images), []
    for index, layer in enumerate(layers):
        x = layer(x)
        if index in _STYLE_LAYERS:
            rows = x.flatten(2)
            grams.append(rows @ rows.mT / rows.shape[-1])
        if index == _CONTENT_LAYER:
            content = x
    return content, grams


def make_objective(layers: nn.Sequential, painting: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    _, wanted = _features(layers, painting)

    def objective(images: Tensor, wanted_content: Tensor) -> Tensor:
        content, grams = _features(layers, images.clamp(0, 1))
        style = sum((a - b).square().mean() for a, b in zip(grams, wanted, strict=True))
        return ((content - wanted_content).square().mean() + _BETA * style / len(grams)) / 4

    return objective


def _read(path: Path, size: int) -> Tensor:
    image = Image.open(path).convert("RGB")
    image = image.resize([round(x * size / max(image.size)) for x in image.size], Image.LANCZOS)
    return functional.to_tensor(image)[None].to(_DEVICE)


def _descend(image: Tensor, cost: Callable[[Tensor], Tensor], steps: int) -> None:
    limits = {"max_iter": steps, "max_eval": steps, "tolerance_grad": 0, "tolerance_change": 0}
    optimizer = torch.optim.LBFGS([image.requires_grad_()], **limits)

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        (value := cost(image)).backward()
        return value

    optimizer.step(evaluate)


def main(photograph: Path, painting: Path, /, out: Path, size: int = 256, steps: int = 300) -> None:
    torch.backends.cudnn.benchmark = True
    layers, image = vgg16(), _read(photograph, size)
    objective, content = make_objective(layers, _read(painting, size)), content_of(layers, image)
    _descend(image, lambda image: objective(image, content), steps)
    pixels = (255 * image.detach()[0].clamp(0, 1)).round().byte()
    functional.to_pil_image(pixels.cpu()).save(out)


if __name__ == "__main__":
    tyro.cli(main)
