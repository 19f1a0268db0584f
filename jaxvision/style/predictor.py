"""A trained network as a predictor: a photograph of any size in, an image of that size out."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import training
from jaxvision.config.detection import PredictConfig
from jaxvision.data.io.images import ImageSource, image_size, read_image
from jaxvision.errors import UserError
from jaxvision.inference import Predictor, Prepared
from jaxvision.inference.files import predict_files
from jaxvision.models.style import Painter
from jaxvision.style.images import require_memory, with_colours_of

_BYTES_PER_PIXEL_AND_CHANNEL = 24


def _paint(_: None, model: Painter, photographs: Array) -> Array:
    return jnp.rint(model(photographs)).astype(jnp.uint8)


class OnePassStylizer(Predictor[np.ndarray]):
    """Paints an image or a list of them: uint8 arrays, Pillow images or paths.

    Each shape is compiled once. Padding to a common shape would change the image, because the
    network normalises over all of it.
    """

    TASK = "style"

    def __init__(self, model: Painter, *, keep_colours: bool = False) -> None:
        super().__init__(model, _paint, batch_size=1)
        self.keep_colours = keep_colours
        self.lanes = len(self.devices)  # One large photograph may take most of a device's memory.
        self._bytes_per_pixel = _BYTES_PER_PIXEL_AND_CHANNEL * getattr(model, "width", 32)

    def prepare(self, image: ImageSource) -> Prepared:
        name = image if isinstance(image, str | Path) else "the photograph"
        require_memory(name, image_size(image), "photograph", bytes_per_pixel=self._bytes_per_pixel)
        photograph = read_image(image)
        return Prepared(photograph, photograph)

    def finish(self, outputs: np.ndarray, context: np.ndarray) -> np.ndarray:
        return with_colours_of(context, outputs) if self.keep_colours else outputs


@dataclasses.dataclass(frozen=True, kw_only=True)
class StyleSpec(training.Spec):
    TASK = "style"

    width: int
    depth: int
    keep_colours: bool = False

    def build(self, backbone: None, rngs: nnx.Rngs) -> Painter:
        return Painter(self.width, self.depth, rngs=rngs)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> OnePassStylizer:
        return OnePassStylizer(model, keep_colours=self.keep_colours)


load = StyleSpec.load


def predict(
    stylizer: OnePassStylizer, images: list[str], outputs: list[Path] | None, config: PredictConfig
) -> Iterator[dict[str, Any] | UserError]:
    if outputs is None:
        raise UserError("a style run paints images; give --out FOLDER for them")
    return predict_files(
        stylizer, images, outputs, describe=lambda _: {}, draw=lambda _, stylized: stylized
    )
