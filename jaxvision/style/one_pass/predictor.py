"""A trained network as a predictor: a photograph of any size in, a picture of that size out."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, overload

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import training
from jaxvision.config.prediction import PredictConfig
from jaxvision.config.run import Run
from jaxvision.data.images import ImageSource, read_image
from jaxvision.data.pictures import write_image
from jaxvision.errors import UserError
from jaxvision.models.painter import Painter
from jaxvision.style.memory import require_memory
from jaxvision.style.one_pass.plan import StylePlan
from jaxvision.style.pictures import with_colours_of

_BYTES_PER_PIXEL_AND_CHANNEL = 24


def _paint(graph: Any, weights: dict, photograph: Array) -> Array:
    return jnp.rint(nnx.merge(graph, weights)(photograph[None])[0]).astype(jnp.uint8)


class OnePassStylizer:
    """Paints a picture or a list of them: uint8 arrays, Pillow images or paths.

    Each shape is compiled once. Padding to a common shape would change the picture, because the
    network normalises over all of it.
    """

    def __init__(self, model: Painter, *, keep_colours: bool = False) -> None:
        self.model, self.keep_colours = model, keep_colours
        graph, weights = nnx.split(model)
        self._paint = partial(jax.jit(partial(_paint, graph)), nnx.to_pure_dict(weights))

    @overload
    def __call__(self, images: list | tuple) -> list[np.ndarray]: ...
    @overload
    def __call__(self, images: ImageSource) -> np.ndarray: ...
    def __call__(self, images: Any) -> Any:
        if isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4:
            return [self(image) for image in images]
        photograph = read_image(images)
        name = images if isinstance(images, str | Path) else "the photograph"
        each = _BYTES_PER_PIXEL_AND_CHANNEL * self.model.width
        require_memory(name, photograph.shape[:2], "photograph", bytes_per_pixel=each)
        picture = np.array(self._paint(photograph))
        return with_colours_of(photograph, picture) if self.keep_colours else picture


def load(run: Run) -> OnePassStylizer:
    plan = run.read_plan(StylePlan)
    model = training.restore(run.folder, plan.build_model())
    return OnePassStylizer(model, keep_colours=plan.objective.keep_colours)


def predict(
    run: Run, images: list[str], pictures: list[Path] | None, config: PredictConfig
) -> Iterator[dict[str, Any] | UserError]:
    if pictures is None:
        raise UserError(f"{run.folder}: a style run paints pictures; give --out FOLDER for them")
    stylizer = load(run)
    for image, path in zip(images, pictures, strict=True):
        try:
            write_image(path, stylizer(image))
        except UserError as error:
            yield error
        else:
            yield {"image": image, "picture": str(path)}
