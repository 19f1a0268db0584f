"""The objective that both ways of stylising minimise: VGG, the style's targets and the weights."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxvision import losses
from jaxvision.config.style import ObjectiveConfig
from jaxvision.models.vgg import Vgg
from jaxvision.style.images import resize, shape_at
from jaxvision.style.programs import jit_recent_shapes

_LAYOUT = "layout"
_THUMBNAIL = 24, 24
_USUAL_GRAM = 20
"""About the mean square of a small painting's Gram matrices. It grows steeply with contrast."""


class Costs(NamedTuple):
    """Each image's total loss, and its content and style terms with their weights applied."""

    total: Array
    content: Array
    style: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Objective:
    """A pytree, so that its arrays reach compiled code as arguments and are not baked into it.

    Images are RGB from 0 to 255, `[batch, H, W, 3]`.
    """

    vgg: Vgg
    content_layers: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    style_layers: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    grams: list[Array]
    layer_weights: Array
    alpha: Array
    beta: Array
    smoothness: Array
    layout: Array | None = None
    palette: Array | None = None
    """The paintings' mean colour, and how the colour changes as they get lighter."""
    style_loss: Callable = dataclasses.field(
        default=losses.weighted_style_loss, metadata={"static": True}
    )

    def content_of(self, photographs: Array) -> dict[str, Array]:
        content = self.vgg(photographs, self.content_layers)
        if self.palette is None:
            return content
        return content | {_LAYOUT: _layout_in(self.palette, photographs)}

    def features_of(self, images: Array) -> dict[str, Array]:
        return self.vgg(images, self.content_layers + self.style_layers)

    def __call__(self, images: Array, content: dict[str, Array]) -> Costs:
        """The costs of images that should show `content`, which `content_of` gives."""
        return self.costs(images, self.features_of(images), content)

    def costs(self, images: Array, features: dict[str, Array], content: dict[str, Array]) -> Costs:
        layers = sorted(set(self.content_layers))
        content_cost = sum(losses.content_loss(features[name], content[name]) for name in layers)
        content_cost /= len(layers)
        style_features = [features[name] for name in self.style_layers]
        style_cost = self.style_loss(style_features, self.grams, self.layer_weights)
        total = losses.style_transfer_loss(
            content_cost, style_cost, alpha=self.alpha, beta=self.beta
        )
        total += self.smoothness * losses.total_variation(images / 255)
        if self.layout is not None:
            total += self.layout * losses.content_loss(_thumbnails(images), content[_LAYOUT])
        return Costs(total, self.alpha * content_cost, self.beta * style_cost)


def _thumbnails(images: Array) -> Array:
    return jax.image.resize(jnp.float32(images) / 255, (len(images), *_THUMBNAIL, 3), "linear")


def _layout_in(palette: Array, photographs: Array) -> Array:
    """Gives thumbnails with the photographs' light and dark areas in the paintings' colours."""
    light = _thumbnails(photographs).mean(axis=-1, keepdims=True)
    return palette[0] + palette[1] * jax.nn.standardize(light, axis=(1, 2), epsilon=1e-3)


def _palette(painting: np.ndarray) -> np.ndarray:
    """Regresses the colours of a painting's thumbnail on their standardised brightness."""
    colours = resize(painting, _THUMBNAIL).reshape(-1, 3) / 255
    light = colours.mean(axis=1) - colours.mean()
    return np.stack([colours.mean(axis=0), light @ colours / len(light) / (light.std() + 1e-6)])


@partial(jit_recent_shapes, static_argnums=2)
def _grams(vgg: Vgg, painting: Array, layers: tuple[str, ...]) -> list[Array]:
    features = vgg(painting[None], layers)
    return [losses.gram_matrix(features[name][0]) for name in layers]


def make_objective(
    config: ObjectiveConfig,
    vgg: Vgg,
    paintings: Sequence[np.ndarray],
    long_side: int,
    *,
    start_has_layout: bool = False,
) -> Objective:
    """The objective for images of this size. Styles blend as the mean of their Gram matrices."""
    derive = partial(config.objective_at, long_side, start_has_layout=start_has_layout)
    scaled = [resize(p, shape_at(p.shape, long_side * config.style_scale)) for p in paintings]
    layers = derive().style_layers  # The boldness changes only beta, and needs their Gram matrices.
    of_each = [_grams(vgg, painting, layers) for painting in scaled]
    grams = [np.average(layer, 0, config.blend) for layer in zip(*of_each, strict=True)]
    config = derive(boldness=float(np.mean([np.square(x).mean() for x in grams])) / _USUAL_GRAM)
    layer_weights = config.layer_weights or [1 / len(grams)] * len(grams)
    alpha, beta, smoothness = map(_on_device, (config.alpha, config.beta, config.smoothness))
    palette = np.average(list(map(_palette, scaled)), 0, config.blend)
    return Objective(
        vgg=vgg,
        content_layers=config.content_layers,
        style_layers=config.style_layers,
        grams=list(map(_on_device, grams)),
        layer_weights=_on_device(layer_weights),
        alpha=alpha,
        beta=beta,
        smoothness=smoothness,
        layout=_on_device(config.layout) if config.layout else None,
        palette=_on_device(palette) if config.layout else None,
    )


def _on_device(values: object) -> Array:
    return jax.device_put(np.asarray(values, np.float32))
