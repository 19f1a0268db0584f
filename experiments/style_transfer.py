"""What do the weights, the layers and the start do to style transfer? Here it is from its parts.

    python -m experiments.style_transfer PHOTOGRAPH PAINTING [--seeds 0 1] [--size N] [--quick]

The result is a grid. Its rows vary alpha / beta, the style layers and the starting image, with a
start from noise for each seed. Nothing is trained, so there is no run. Try your own loss in `cost`.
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
from jaxvision.models import Vgg, load_vgg
from jaxvision.plots.overlays import contact_sheet

CONTENT_LAYER = "relu4_2"
STYLE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
LAYERS = (CONTENT_LAYER, *STYLE_LAYERS)
ADAM = optax.scale_by_adam(b1=0.8, b2=0.9)


def cost(image: Array, vgg: Vgg, targets: tuple, beta: float, layer_weights: Array) -> Array:
    features, (content_target, grams) = vgg(image[None], LAYERS), targets
    content = losses.content_loss(features[CONTENT_LAYER], content_target)
    style = losses.weighted_style_loss([features[n] for n in STYLE_LAYERS], grams, layer_weights)
    return losses.style_transfer_loss(content, style, alpha=1, beta=beta)[0]


@jax.jit
def find_targets(vgg: Vgg, photograph: Array, painting: Array) -> tuple:
    content, style = vgg(photograph[None], LAYERS), vgg(painting[None], LAYERS)
    return content[CONTENT_LAYER], [losses.gram_matrix(style[name]) for name in STYLE_LAYERS]


@jax.jit
def step(image: Array, state: optax.OptState, rate: float, *problem: object) -> tuple:
    value, gradient = jax.value_and_grad(cost)(image, *problem)
    direction, state = ADAM.update(gradient, state)
    return jnp.clip(image - rate * direction, 0, 255), state, value


def paint(
    vgg: Vgg, targets: tuple, steps: int, start: np.ndarray, beta: float = 100, layers: int = 5
) -> tuple[np.ndarray, float]:
    """Matches the style at the first `layers`. The others weigh 0, so nothing is recompiled."""
    image, layer_weights = jnp.float32(start), (jnp.arange(len(STYLE_LAYERS)) < layers) / layers
    state = ADAM.init(image)
    for rate in np.linspace(18, 0, steps, endpoint=False):
        image, state, value = step(image, state, rate, vgg, targets, beta, layer_weights)
    return np.rint(np.asarray(image)).astype(np.uint8), float(value)


def read_at(path: Path, long_side: int) -> np.ndarray:
    shape = np.array(data.read_image(path).shape[:2])
    height, width = np.maximum(np.rint(shape * long_side / shape.max()), 16).astype(int).tolist()
    return data.read_image(path, size=(height, width))


def captioned(image: np.ndarray, caption: str) -> Image.Image:
    cell = Image.new("RGB", (image.shape[1], image.shape[0] + 14), "white")
    cell.paste(Image.fromarray(image), (0, 14))
    ImageDraw.Draw(cell).text((1, 1), caption, "black")
    return cell


def main(
    photograph: Path,
    painting: Path,
    /,
    out: Path = Path("runs/style-grid.png"),
    seeds: tuple[int, ...] = (0,),
    size: int = 128,
    steps: int = 50,
    quick: bool = False,
) -> None:
    network, size, steps = ("tiny", 32, 3) if quick else ("vgg16", size, steps)
    content, style = read_at(photograph, size), read_at(painting, size)
    starts = {"photograph": content, "painting": data.read_image(painting, size=content.shape[:2])}
    starts |= {f"noise {n}": np.random.default_rng(n).normal(128, 32, content.shape) for n in seeds}
    variants = {f"alpha / beta = 1 / {beta}": {"beta": beta} for beta in (1, 10, 1000)}
    variants |= {f"style up to {STYLE_LAYERS[n - 1]}": {"layers": n} for n in (1, 2, 3)}
    variants |= {f"from the {name}": {"start": start} for name, start in starts.items()}

    if out.resolve() in (photograph.resolve(), painting.resolve()):
        raise SystemExit(f"{out} is an input; choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    vgg, cells = load_vgg(network, LAYERS), []
    targets = find_targets(vgg, content, style)
    for name, changes in variants.items():
        image, value = paint(vgg, targets, steps, **{"start": content} | changes)
        print(f"{name}: J = {value:.2f}")
        cells.append(captioned(image, name))
    contact_sheet(cells, columns=3).save(out)


if __name__ == "__main__":
    tyro.cli(main)
