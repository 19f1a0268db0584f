"""`jaxvision stylize` as a whole command from an empty cache: wall time, memory and score.

    python -m benchmarks.style_transfer PHOTOGRAPHS PAINTINGS [--size N] [--peer SCRIPT] [--quick]

Each of the two is an image or a folder, and every pair is painted. With --peer it also runs
`python SCRIPT PHOTOGRAPH PAINTING --size N --steps 300 --out IMAGE`, as benchmarks/peers/style.py
takes it. The score is the default objective of the saved image, in float32. --compiled times a
second call inside one process.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import tyro

from benchmarks.generated import real_data
from benchmarks.timing import Row, Timing, print_header, print_row, time_calls, time_process
from jaxvision.config.style import StylizeConfig
from jaxvision.data import read_image
from jaxvision.data.io.outputs import list_images
from jaxvision.models.vgg import load_vgg
from jaxvision.style import Stylizer, make_objective
from jaxvision.style.images import resize

_load_vgg = cache(load_vgg)
_costs = jax.jit(lambda objective, x, photograph: objective(x, objective.content_of(photograph)))


def score(config: StylizeConfig, photograph: str, painting: str, image: np.ndarray) -> float:
    vgg = _load_vgg(config.backbone, config.layers, dtype=jnp.float32)
    original = resize(read_image(photograph), image.shape[:2])
    with jax.default_matmul_precision("highest"):
        objective = make_objective(config, vgg, [read_image(painting)], max(image.shape))
        return _costs(objective, image[None], original[None]).total.item()


def time_painting(command: list, config: StylizeConfig, pair: tuple[str, str]) -> Timing:
    """Times `python COMMAND`, and gives the objective of the image that it saves as the result."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "image.png")
        process = time_process([sys.executable, *command, "--size", config.size, "--out", out])
        return process._replace(result=score(config, *pair, read_image(out)))


def run_command(command: list, config: StylizeConfig, pair: tuple[str, str]) -> tuple[str, ...]:
    seconds, _, objective, peak_bytes = time_painting(command, config, pair)
    return f"{objective:.3f}", f"{seconds:.1f}", f"{peak_bytes / 1e9:.1f}"


def compare(pair: tuple[str, str], size: int, with_peer: bool) -> Row:
    """Times both whole commands. Ours must reach the objective of the peer's 300 steps."""
    config = StylizeConfig(size=size)
    ours = time_painting(["-m", "jaxvision", "stylize", *pair], config, pair)
    work = f"`stylize` at {size} pixels, first use, to an objective of {ours.result:.2f}"
    if not with_peer:
        return Row(work, ours)
    peer = time_painting(["-m", "benchmarks.peers.style", *pair, "--steps", 300], config, pair)
    work += "" if ours.result <= peer.result else ", which FALLS SHORT of the peer's"
    return Row(work, ours, peer, f"PyTorch's L-BFGS, to {peer.result:.2f}")


def stylize() -> Iterator[Row]:
    names = "content/tubingen.jpg", "style/starry_night.jpg"
    photograph, painting = (str(real_data(f"style_transfer/{name}")) for name in names)
    yield compare((photograph, painting), 256, with_peer=True)


def run_compiled(config: StylizeConfig, photograph: str, painting: str) -> tuple[str, ...]:
    stylizer, pixels = Stylizer([painting], config), read_image(photograph)
    timing = time_calls(lambda: stylizer(pixels))
    return f"{score(config, photograph, painting, timing.result):.3f}", f"{timing.seconds:.1f}", ""


def main(
    photographs: str,
    paintings: str,
    /,
    size: int = 256,
    steps: int | None = None,
    peer: Path | None = None,
    compiled: bool = False,
    quick: bool = False,
) -> None:
    small = StylizeConfig(size=32, steps=2, backbone="tiny")
    config = small if quick else StylizeConfig(size=size, steps=steps)
    options = ["--backbone", config.backbone, *(["--steps", config.steps] if config.steps else [])]
    print_header("photograph", "painting", "by", "score", "seconds", "peak memory, GB")
    for pair in itertools.product(list_images([photographs]), list_images([paintings])):
        names = [Path(path).stem for path in pair]
        ours = ["-m", "jaxvision", "stylize", *pair, *options]
        print_row(*names, "jaxvision", *run_command(ours, config, pair))
        if compiled:
            print_row(*names, "jaxvision, compiled", *run_compiled(config, *pair))
        if peer:
            print_row(*names, "peer", *run_command([peer, *pair, "--steps", 300], config, pair))


if __name__ == "__main__":
    tyro.cli(main)
