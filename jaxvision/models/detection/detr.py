"""DETR (Carion et al., 2020): a transformer that turns a fixed set of queries into objects."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import ops
from jaxvision.backend import compute_dtype
from jaxvision.models.backbones import Backbone, resnet
from jaxvision.models.detection.heads import Dense
from jaxvision.models.detection.rcnn import Padded, whole_sizes
from jaxvision.models.layers import normalize_images, random_kernel
from jaxvision.models.weights import Named, Tensors, load_weights, take

NO_OBJECT = 91
"""The last logit in the published file. The others are COCO's category ids."""


class Sizes(NamedTuple):
    """The transformer's sizes. The defaults are those of the published network."""

    width: int = 256
    hidden: int = 2048
    heads: int = 8
    layers: int = 6
    queries: int = 100


class Tokens(NamedTuple):
    """A sequence for attention. The positions are added to its queries and keys alone."""

    values: Array
    """`[batch, tokens, width]`."""
    positions: Array
    real: Array | None = None
    """`[batch, tokens]`: False where a token is padding."""


def sine_positions(cells: Array, rows: int, columns: int, width: int) -> Array:
    """Encodes each cell's place as a share of its image, which covers `cells` `[batch, 2]`."""
    pairs = np.arange(width // 2) // 2
    frequencies = np.float32(2 * np.pi / 10000 ** (4 * pairs / width))
    phases = np.float32(np.arange(width // 2) % 2 * np.pi / 2)  # Every other one is a cosine.
    places = np.indices((rows, columns), np.float32).reshape(2, -1).T + 1
    shares = places / cells[:, None].astype(jnp.float32)
    return jnp.sin(shares[..., None] * frequencies + phases).reshape(len(cells), -1, width)


class Attention(nnx.Module):
    """Multi-head attention, added to its input and then normalised."""

    def __init__(self, sizes: Sizes, rngs: nnx.Rngs) -> None:
        self.heads = sizes.heads
        self.query, self.key, self.value, self.output = (
            Dense((sizes.width, sizes.width), 1, rngs) for _ in range(4)
        )
        self.norm = _layer_norm(sizes, rngs)

    def _by_head(self, x: Array) -> Array:
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

    def __call__(self, x: Tokens, source: Tokens) -> Tokens:
        queries = self._by_head(self.query(x.values + x.positions))
        keys = self._by_head(self.key(source.values + source.positions))
        logits = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        if source.real is not None:
            logits = jnp.where(source.real[:, None, None], logits, -1e9)
        mixed = jax.nn.softmax(logits) @ self._by_head(self.value(source.values))
        update = self.output(mixed.swapaxes(1, 2).reshape(x.values.shape))
        return x._replace(values=self.norm(x.values + update))


def _layer_norm(sizes: Sizes, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(sizes.width, epsilon=1e-5, rngs=rngs)


class Layer(nnx.Module):
    """Self-attention, in the decoder attention to the image too, and two dense layers."""

    def __init__(self, sizes: Sizes, rngs: nnx.Rngs, *, decodes: bool) -> None:
        self.self_attention = Attention(sizes, rngs)
        self.cross_attention = Attention(sizes, rngs) if decodes else None
        self.first = Dense((sizes.width, sizes.hidden), 1, rngs)
        self.second = Dense((sizes.hidden, sizes.width), 1, rngs)
        self.norm = _layer_norm(sizes, rngs)

    def __call__(self, x: Tokens, image: Tokens | None = None) -> Tokens:
        x = self.self_attention(x, x)
        if self.cross_attention is not None and image is not None:
            x = self.cross_attention(x, image)
        return x._replace(values=self.norm(x.values + self.second(nnx.relu(self.first(x.values)))))


class Encoder(nnx.Module):
    """Maps images, or `Padded` ones, to a token for each cell of the backbone's last stage."""

    def __init__(self, backbone: Backbone, sizes: Sizes, rngs: nnx.Rngs) -> None:
        self.backbone = backbone
        self.projection = Dense((backbone.channels[-1], sizes.width), 1, rngs)
        self.layers = nnx.List([Layer(sizes, rngs, decodes=False) for _ in range(sizes.layers)])

    def _features(self, inputs: Array | Padded) -> tuple[Array, Array]:
        """Gives the last stage's features, and how many rows and columns each image covers."""
        if not isinstance(inputs, Padded):
            return (features := self.backbone(inputs)[-1]), whole_sizes(features)
        images = normalize_images(inputs.images, compute_dtype(), self.backbone.normalisation)
        return resnet.without_padding(self.backbone.stages, images, inputs.sizes)

    def __call__(self, inputs: Array | Padded) -> Tokens:
        features, cells = self._features(inputs)
        batch, rows, columns, _ = features.shape
        values = self.projection(features.reshape(batch, rows * columns, -1).astype(jnp.float32))
        x = Tokens(values, sine_positions(cells, rows, columns, values.shape[-1]))
        if isinstance(inputs, Padded):
            x = x._replace(real=resnet.covered(features, cells).reshape(batch, -1))
        for layer in self.layers:
            x = layer(x)
        return x


class Trunk(nnx.Module):
    """The network up to some layer of the decoder. It gives the queries and the image's tokens."""

    def __init__(self, encoder: Encoder, queries: nnx.Variable, layers: Sequence[Layer]) -> None:
        self.encoder, self.queries, self.layers = encoder, queries, nnx.List(layers)

    def __call__(self, inputs: Array | Padded) -> tuple[Tokens, Tokens]:
        image = self.encoder(inputs)
        positions = jnp.tile(self.queries[...], (len(image.values), 1, 1))
        x = Tokens(jnp.zeros_like(positions), positions)
        for layer in self.layers:
            x = layer(x, image)
        return x, image


class Detr(nnx.Module):
    """Maps images to logits `[batch, queries, classes + 1]` and boxes `[batch, queries, 4]`.

    The last logit stands for no object. A box is `cxcywh`, in shares of its image's sides. With a
    ResNet the images may be `Padded`, and the padding then changes nothing.
    """

    def __init__(
        self, backbone: Backbone, num_classes: int, sizes: Sizes | None = None, *, rngs: nnx.Rngs
    ) -> None:
        sizes = sizes or Sizes()
        self.encoder = Encoder(backbone, sizes, rngs)
        self.queries = random_kernel(rngs, (sizes.queries, sizes.width), sizes.queries**0.5)
        self.decoder = nnx.List([Layer(sizes, rngs, decodes=True) for _ in range(sizes.layers)])
        self.norm = _layer_norm(sizes, rngs)
        self.classifier = Dense((sizes.width, num_classes + 1), 1, rngs)
        widths = sizes.width, sizes.width, 4
        self.regressor = nnx.List([Dense((sizes.width, width), 1, rngs) for width in widths])

    def trunk(self, layers: int) -> Trunk:
        """Gives the part before the decoder's last `layers`, with the same variables."""
        earlier = list(self.decoder)[: len(self.decoder) - layers]
        return Trunk(self.encoder, self.queries, earlier)

    def head(self, layers: int, features: tuple[Tokens, Tokens]) -> tuple[Array, Array]:
        """Finishes what `trunk(layers)` began."""
        x, image = features
        for layer in list(self.decoder)[len(self.decoder) - layers :]:
            x = layer(x, image)
        states, (first, second, last) = self.norm(x.values), self.regressor
        boxes = jax.nn.sigmoid(last(nnx.relu(second(nnx.relu(first(states))))))
        return self.classifier(states), boxes

    def __call__(self, inputs: Array | Padded) -> tuple[Array, Array]:
        return self.head(0, self.trunk(0)(inputs))

    def candidates(self, inputs: Array | Padded) -> tuple[Array, Array, Array]:
        """Gives each query's box in pixels, its score and its label."""
        sizes = inputs.sizes if isinstance(inputs, Padded) else whole_sizes(inputs)
        logits, boxes = self(inputs)
        probabilities = jax.nn.softmax(logits)[..., :-1]
        return to_pixels(boxes, sizes), probabilities.max(axis=-1), probabilities.argmax(axis=-1)


def to_pixels(boxes: Array, sizes: Array) -> Array:
    """Converts the network's boxes to `xyxy` in images whose (height, width) are `sizes`."""
    height, width = jnp.unstack(sizes[..., None, :].astype(jnp.float32), axis=-1)
    corners = ops.convert_boxes(boxes, source="cxcywh", target="xyxy")
    return corners * jnp.stack([width, height, width, height], axis=-1)


def _attention_names(attention: Attention, name: str) -> Iterator[tuple[Any, str]]:
    parts = attention.query, attention.key, attention.value, attention.output
    yield from zip(parts, (f"{name}.{x}_proj" for x in ("q", "k", "v", "out")), strict=True)
    yield attention.norm, f"{name}_layer_norm"


def _torch_names(model: Detr) -> Iterator[tuple[Any, str]]:
    """Yields the dense layers and layer norms with their names in `transformers`' file."""
    yield model.encoder.projection, "model.input_projection"
    for part, layers in {"encoder": model.encoder.layers, "decoder": model.decoder}.items():
        for index, layer in enumerate(layers):
            name = f"model.{part}.layers.{index}"
            yield from _attention_names(layer.self_attention, f"{name}.self_attn")
            if layer.cross_attention is not None:
                yield from _attention_names(layer.cross_attention, f"{name}.encoder_attn")
            yield from ((layer.first, f"{name}.fc1"), (layer.second, f"{name}.fc2"))
            yield layer.norm, f"{name}.final_layer_norm"
    yield model.norm, "model.decoder.layernorm"
    yield from ((layer, f"bbox_predictor.layers.{i}") for i, layer in enumerate(model.regressor))


def load_transformer(model: Detr, tensors: Tensors, logits: Sequence[int]) -> None:
    """Loads all but the backbone. `logits` has the file's logit for each of the model's."""

    def load(variable: nnx.Variable, name: str) -> None:
        variable.set_value(jax.device_put(take(tensors, name, variable.shape)))

    for layer, name in _torch_names(model):
        if isinstance(layer, nnx.LayerNorm):
            load(layer.scale, f"{name}.weight")  # type: ignore[arg-type]
            load(layer.bias, f"{name}.bias")  # type: ignore[arg-type]
        else:
            load_weights([Named(layer, name)], tensors)
    load(model.queries, "model.query_position_embeddings.weight")
    name, width = "class_labels_classifier", model.queries.shape[-1]
    shapes = {f"{name}.weight": (NO_OBJECT + 1, width), f"{name}.bias": (NO_OBJECT + 1,)}
    rows = {key: take(tensors, key, shape)[list(logits)] for key, shape in shapes.items()}
    load_weights([Named(model.classifier, name)], rows)
