"""A trained network as a predictor: a photograph of any size in, an image of that size out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import training
from jaxvision.backend import on_cpu
from jaxvision.config.detection import PredictConfig
from jaxvision.data.io.images import ImageSource, image_size, read_image
from jaxvision.errors import UserError
from jaxvision.inference import Predictor, Prepared
from jaxvision.inference.files import predict_files
from jaxvision.models.style import Painter
from jaxvision.run import Run
from jaxvision.style.images import require_memory, with_colours_of
from jaxvision.style.one_pass.plan import StylePlan

_BYTES_PER_PIXEL_AND_CHANNEL = 24


def _paint(_: None, model: Painter, photographs: Array) -> Array:
    return jnp.rint(model(photographs)).astype(jnp.uint8)


class OnePassStylizer(Predictor[np.ndarray]):
    """Paints an image or a list of them: uint8 arrays, Pillow images or paths.

    Each shape is compiled once. Padding to a common shape would change the image, because the
    network normalises over all of it.
    """

    def __init__(self, model: Painter, *, keep_colours: bool = False) -> None:
        super().__init__(model, _paint, batch_size=1 if on_cpu() else 4)
        self.keep_colours = keep_colours
        self.lanes = 1  # One large photograph may take most of the memory.
        self._bytes_per_pixel = _BYTES_PER_PIXEL_AND_CHANNEL * model.width * self.batch_size

    def prepare(self, image: ImageSource) -> Prepared:
        name = image if isinstance(image, str | Path) else "the photograph"
        require_memory(name, image_size(image), "photograph", bytes_per_pixel=self._bytes_per_pixel)
        photograph = read_image(image)
        return Prepared(photograph, photograph)

    def finish(self, outputs: np.ndarray, context: np.ndarray) -> np.ndarray:
        return with_colours_of(context, outputs) if self.keep_colours else outputs


def load(run: Run) -> OnePassStylizer:
    plan = run.read_plan(StylePlan)
    model = training.restore(run.folder, plan.build_model())
    return OnePassStylizer(model, keep_colours=plan.objective.keep_colours)


def predict(
    stylizer: OnePassStylizer, images: list[str], pictures: list[Path] | None, config: PredictConfig
) -> Iterator[dict[str, Any] | UserError]:
    if pictures is None:
        raise UserError("a style run paints images; give --out FOLDER for them")
    return predict_files(
        stylizer, images, pictures, describe=lambda _: {}, draw=lambda _, picture: picture
    )
