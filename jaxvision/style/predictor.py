"""A trained network as a predictor: a photograph of any size in, an image of that size out."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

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
from jaxvision.style.programs import jit_recent_shapes
from jaxvision.style.tiles import paint_in_tiles

_MOST_WHOLE_PIXELS = 2_500_000
"""Larger photographs are painted in tiles."""
_BYTES_PER_PIXEL = 768
"""A guess for a network of the user's own, which cannot be tiled."""


def _paint(_: None, model: Painter, photographs: Array) -> Array:
    return jnp.rint(model(photographs)).astype(jnp.uint8)


_compile = lru_cache(16)(jit_recent_shapes)


class OnePassStylizer(Predictor[np.ndarray]):
    """Paints an image or a list of them: uint8 arrays, Pillow images or paths.

    Each shape is compiled, except those large enough for tiles. Padding to a common shape would
    change the image, because the network normalises over all of it.
    """

    TASK = "style"

    def __init__(self, model: Painter, *, keep_colours: bool = False) -> None:
        super().__init__(model, _paint, batch_size=1)
        self.keep_colours = keep_colours
        self.lanes = len(self.devices)  # One large photograph may take most of a device's memory.
        self._can_tile = type(model) is Painter
        self.program = self._whole_or_in_tiles

    def _whole_or_in_tiles(self, weights: dict, photographs: np.ndarray, options: dict) -> Any:
        if self._can_tile and math.prod(photographs.shape[1:3]) > _MOST_WHOLE_PIXELS:
            model = cast(Painter, nnx.merge(self._graph, weights))
            return np.stack([paint_in_tiles(model, photograph) for photograph in photographs])
        return _compile(self.function)(weights, photographs, options)

    def prepare(self, image: ImageSource) -> Prepared:
        if not self._can_tile:
            name = image if isinstance(image, str | Path) else "the photograph"
            require_memory(name, image_size(image), "photograph", bytes_per_pixel=_BYTES_PER_PIXEL)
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
