"""The Gram style loss, value and gradient, beside PyTorch, with equal answers.

python -m benchmarks.style_loss            # needs the peers: `make bench`
python -m benchmarks.style_loss --quick    # a small size, no peer
"""

from functools import partial

import jax
import numpy as np
import tyro

from benchmarks.timing import COMPARISON, Timing, print_comparison, print_header, time_calls
from jaxvision import losses

VGG_CHANNELS = (64, 128, 256, 512, 512)
value_and_gradient = jax.jit(jax.value_and_grad(losses.style_loss))


def time_peer(features: np.ndarray, target: np.ndarray) -> Timing:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    rows = torch.tensor(features.reshape(-1, len(target)).T.copy(), device=device).requires_grad_()
    gram, wait = torch.tensor(target, device=device), getattr(torch, device).synchronize

    def call() -> tuple:
        loss = ((rows @ rows.T / rows.shape[1] - gram) ** 2).mean() / 4
        (gradient,) = torch.autograd.grad(loss, rows)
        wait()
        return loss.detach(), gradient

    return time_calls(call)


def compare(height: int, width: int, channels: int, with_peer: bool) -> None:
    rng = np.random.default_rng(0)
    features = rng.random((height, width, channels), np.float32)
    target = rng.random((channels, channels), np.float32) / 4
    ours = time_calls(partial(value_and_gradient, *jax.device_put((features, target))))
    peer = time_peer(features, target) if with_peer else None
    for mine, theirs in zip(ours.result, peer.result if peer else (), strict=False):
        np.testing.assert_allclose(np.reshape(mine, (-1,)), theirs.cpu().t().ravel(), rtol=1e-2)
    print_comparison(f"`style_loss` {height} x {width} x {channels}", ours, peer)


def main(quick: bool = False) -> None:
    print_header(*COMPARISON)
    if quick:
        compare(8, 8, 16, with_peer=False)
        return
    for side in (256, 512):
        for block, channels in enumerate(VGG_CHANNELS):
            compare(side >> block, side >> block, channels, with_peer=True)


if __name__ == "__main__":
    tyro.cli(main)
