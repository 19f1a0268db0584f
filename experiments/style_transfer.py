"""Style transfer from its parts, on one page. Copy this file to try a loss of your own in `cost`.

    python -m experiments.style_transfer PHOTOGRAPH PAINTING [--size N] [--steps N] [--quick]

It draws a grid whose rows vary alpha / beta, the style layers and the starting image.
Its nine images take 450 steps in all.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro
from jaxtyping import Array
from PIL import Image, ImageDraw

from jaxvision import data, losses
from jaxvision.data.io.outputs import check_outputs, write_image
from jaxvision.models.vgg import Vgg, load_vgg
from jaxvision.plots.overlays import contact_sheet
from jaxvision.style.images import resize, shape_at, to_bytes

CONTENT_LAYER = "relu4_2"
STYLE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
LAYERS = (CONTENT_LAYER, *STYLE_LAYERS)
ADAM = optax.scale_by_adam(b1=0.8, b2=0.9)


def cost(picture: Array, vgg: Vgg, targets: tuple, beta: float, layer_weights: Array) -> Array:
    features, (content_target, grams) = vgg(picture[None], LAYERS), targets
    content = losses.content_loss(features[CONTENT_LAYER], content_target)
    style = losses.weighted_style_loss([features[n] for n in STYLE_LAYERS], grams, layer_weights)
    return losses.style_transfer_loss(content, style, alpha=1, beta=beta)[0]


@jax.jit
def find_targets(vgg: Vgg, photograph: Array, painting: Array) -> tuple:
    content, style = vgg(photograph[None], LAYERS), vgg(painting[None], LAYERS)
    return content[CONTENT_LAYER], [losses.gram_matrix(style[name]) for name in STYLE_LAYERS]


@jax.jit
def step(picture: Array, state: optax.OptState, rate: float, *problem: object) -> tuple:
    value, gradient = jax.value_and_grad(cost)(picture, *problem)
    direction, state = ADAM.update(gradient, state)
    return jnp.clip(picture - rate * direction, 0, 255), state, value


def paint(
    vgg: Vgg, targets: tuple, steps: int, start: np.ndarray, beta: float = 100, layers: int = 5
) -> tuple[np.ndarray, float]:
    """Matches the style at the first `layers`. The others weigh 0, so nothing is recompiled."""
    picture, layer_weights = jnp.float32(start), (jnp.arange(len(STYLE_LAYERS)) < layers) / layers
    state = ADAM.init(picture)
    for rate in np.linspace(18, 0, steps, endpoint=False):
        picture, state, value = step(picture, state, rate, vgg, targets, beta, layer_weights)
    return to_bytes(np.asarray(picture)), float(value)


def captioned(picture: np.ndarray, caption: str) -> Image.Image:
    cell = Image.new("RGB", (picture.shape[1], picture.shape[0] + 14), "white")
    cell.paste(Image.fromarray(picture), (0, 14))
    ImageDraw.Draw(cell).text((1, 1), caption, "black")
    return cell


def main(
    photograph: Path,
    painting: Path,
    /,
    out: Path = Path("runs/style-grid.png"),
    size: int = 128,
    steps: int = 50,
    quick: bool = False,
) -> None:
    network, size, steps = ("tiny", 32, 3) if quick else ("vgg16", size, steps)
    originals = map(data.read_image, (photograph, painting))
    content, style = (resize(image, shape_at(image.shape, size)) for image in originals)
    noise = np.random.default_rng(0).normal(128, 32, content.shape)
    starts = {"photograph": content, "noise": noise, "painting": resize(style, content.shape[:2])}
    variants = {f"alpha / beta = 1 / {beta}": {"beta": beta} for beta in (1, 10, 1000)}
    variants |= {f"style up to {STYLE_LAYERS[n - 1]}": {"layers": n} for n in (1, 2, 3)}
    variants |= {f"from the {name}": {"start": start} for name, start in starts.items()}

    check_outputs([out], [photograph, painting])
    vgg, cells = load_vgg(network, LAYERS), []
    targets = find_targets(vgg, content, style)
    for name, changes in variants.items():
        picture, value = paint(vgg, targets, steps, **{"start": content} | changes)
        print(f"{name}: J = {value:.2f}")
        cells.append(captioned(picture, name))
    write_image(out, contact_sheet(cells, columns=3))


if __name__ == "__main__":
    tyro.cli(main)
