"""The peers' ImageNet ResNet-18, optimiser and training loop."""

import math
import time
from collections.abc import Callable, Iterable

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RNG = np.random.default_rng(0)


def with_imagenet_weights(resnet: nn.Module) -> nn.Module:
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    resnet.load_state_dict({k: x for k, x in weights.items() if k[:3] != "fc."}, strict=False)
    return resnet


def resnet18(outputs: int) -> nn.Module:
    network = with_imagenet_weights(torchvision.models.resnet18(num_classes=outputs))
    return network.to(DEVICE, memory_format=torch.channels_last)


def make_step(weights: Iterable[Tensor], next_loss: Callable[[], Tensor]) -> Callable[..., None]:
    """A step of AdamW, which takes the learning rate."""
    trained = [weight for weight in weights if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, weight_decay=0.05, fused=True)

    def step(rate: float = 1e-5) -> None:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        next_loss().backward()
        optimizer.step()

    return step


def fit(network: nn.Module, next_loss: Callable[[], Tensor], seconds: float, rate: float) -> int:
    """Warms up and decays as a cosine over the wall time. Gives the number of steps."""
    step = make_step(network.train().parameters(), next_loss)
    began, steps = time.time(), 0
    while (done := (time.time() - began) / seconds) < 1:
        step(rate * min(1, 0.01 + done / 0.05) * (1 + math.cos(math.pi * done)) / 2)
        steps += 1
    network.eval()
    return steps
