"""Computing a frozen trunk's features once, and training on those.

A few augmented views of each image go through the trunk before the first step. They depend on the
seed alone, so a resumed run computes the same ones again, and nothing is kept on disk.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision.backend import lanes, prediction_devices
from jaxvision.console import say, track
from jaxvision.data.batches import bytes_of, shuffled_batches
from jaxvision.models.layers import freeze
from jaxvision.run import Clock, Run
from jaxvision.threads import map_ahead
from jaxvision.training.distributed import on_first
from jaxvision.training.state import RUNNING, TrainState

if TYPE_CHECKING:
    from jaxvision.training.recipe import Recipe

MAX_BYTES = 2 << 30
TIME_SHARE = 0.5
"""The most that storing takes of the time that is left."""
_STORED = "stored_batches"


@dataclasses.dataclass(frozen=True)
class StagedLoss:
    """A `loss_fn` in three stages, so that training can store what the first two give.

    It does so only if `views` is above 0 and the recipe freezes all of the trunk.
    """

    augment: Callable[[Array, Any], Any]
    """`augment(keys, batch)` gives a named tuple with `images`."""
    trunk: Callable[[Any], nnx.Module]
    """`trunk(model)` gives the part of the network that maps images to features."""
    head: Callable[[Any, Any, Any], Any]
    """`head(model, features, batch)` gives the loss. It may use only the shape of the images."""
    views: int = 0
    """The most views of each image to store."""

    def __call__(self, model: Any, batch: Any, keys: Array) -> Any:
        batch = self.augment(keys, batch)
        return self.head(model, self.trunk(model)(batch.images), batch)  # type: ignore[operator]

    def on_stored(self, model: Any, stored: tuple, keys: Array) -> Any:
        features, batch = stored
        return self.head(model, _floats_as(jnp.float32, features), batch)


def _floats_as(dtype: Any, tree: Any) -> Any:
    return jax.tree.map(
        lambda x: x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x, tree
    )


@partial(jax.jit, static_argnums=0)
def _apply(graph: Any, weights: dict, images: Array) -> Any:
    return nnx.merge(graph, weights)(images)


def copies_in_turn(weights: dict) -> Callable[[int], dict]:
    """Copies weights to each device, and gives the function from a job's number to its copy."""
    copies = [jax.device_put(weights, device) for device in prediction_devices()]
    return lambda number: copies[number % len(copies)]


def feature_function(trunk: nnx.Module) -> Callable[[np.ndarray, int], Any]:
    """Gives the trunk as a function of one image and its job's number, which picks the device.

    Trunks of one structure share their code.
    """
    trunk = nnx.clone(trunk)
    trunk.eval()
    freeze(trunk)
    graph, state = nnx.split(trunk)
    weights_for = copies_in_turn(nnx.to_pure_dict(state))

    def features_of(image: np.ndarray, number: int) -> Any:
        features = _apply(graph, weights_for(number), np.float32(image[None]))
        return jax.tree.map(lambda x: np.asarray(x)[0], features)

    return features_of


def in_lanes(function: Callable[[int], Any], count: int) -> Iterator[Any]:
    """Maps the indices below `count`, several at once. The first goes alone, as it compiles."""
    yield from map(function, range(count)[:1])
    yield from map_ahead(function, range(1, count), 2 * lanes(), threads=lanes())


def _row_maker(recipe: "Recipe", loss: StagedLoss, trunk: nnx.Module) -> Callable[[int], list]:
    """Gives the function from a batch's index to its images' features and labels."""
    features_of, seed = feature_function(trunk), recipe.config.seed

    @jax.jit
    def augment(index: Array, batch: Any) -> Any:
        key = jax.random.fold_in(jax.random.key(seed), index)
        return loss.augment(jax.random.split(key, len(batch.images)), batch)

    def row(batch: Any, index: int, place: int) -> tuple:
        example = jax.tree.map(lambda x: x[place], batch)
        features = _floats_as(jnp.bfloat16, features_of(example.images, index))
        return features, jax.tree.map(np.copy, example._replace(images=example.images[..., :0]))

    def rows(index: int) -> list[tuple]:
        batch = jax.device_get(augment(index, recipe.batches[index]))
        return [row(batch, index, place) for place in range(len(batch.images))]

    return rows


def _most_batches(recipe: "Recipe", views: int, rows: list) -> int:
    """Counts the batches to store: none if the memory would hold too few views to learn from."""
    fit = MAX_BYTES // bytes_of(rows)
    if fit < min(views, 2) * recipe.steps_per_epoch:
        say(f"The frozen features do not fit in {MAX_BYTES >> 30} GB, so each step computes them.")
        return 0
    return min(fit, math.ceil(views * recipe.steps_per_epoch))


def _fill(rows_of: Callable[[int], list], count: int, has_time: Callable[[], bool]) -> list[list]:
    batches = []
    for rows in track(in_lanes(rows_of, count), "Computing frozen features", count):
        batches.append(rows)
        if not has_time():
            break
    return batches


def _store(recipe: "Recipe", views: int, rows_of: Callable, run: Run, clock: Clock) -> list[list]:
    """Computes as many batches as the run had before, or else as the memory and time allow."""
    batches: list[list] = []
    # A command that trains a run further has time for more. A script's first steps must not change.
    ends = run.earlier_ends if run.from_config else []
    name = f"{_STORED}_after_{ends[-1].steps}" if ends else _STORED

    def first_time() -> int:
        most, seconds = _most_batches(recipe, views, rows_of(0)), recipe.config.time_allowed
        spent = (ends[-1].seconds or 0) if ends else 0
        end = clock.elapsed + TIME_SHARE * ((seconds or math.inf) - spent - clock.elapsed)
        batches.extend(_fill(rows_of, most, lambda: clock.elapsed < end))
        return len(batches)

    if name not in run.extras:
        run.extras[name] = on_first(first_time)
    return batches or _fill(rows_of, run.extras[name], lambda: True)


def can_store(loss: Any, state: TrainState) -> bool:
    """Whether a loss asks for stored features, and nothing in its trunk is trained."""
    if not (isinstance(loss, StagedLoss) and loss.views):
        return False
    return not nnx.to_flat_state(nnx.state(loss.trunk(state.model()), nnx.Any(nnx.Param, RUNNING)))


def with_stored_features(recipe: "Recipe", model: nnx.Module, run: Run, clock: Clock) -> "Recipe":
    """Gives the recipe with `model`'s features in place of its images, if they fit in memory."""
    loss: Any = recipe.loss_fn
    rows_of = _row_maker(recipe, loss, loss.trunk(model))
    if not (batches := _store(recipe, loss.views, rows_of, run, clock)):
        return recipe
    rows = [row for batch in batches for row in batch]
    views, size = len(batches) / recipe.steps_per_epoch, bytes_of(rows)
    say(f"Stored {size / 1e6:.0f} MB of frozen features. Views of each image: {views:.1f}.")
    stored = shuffled_batches(rows, len(batches[0]), seed=recipe.config.seed)
    return dataclasses.replace(recipe, loss_fn=loss.on_stored, batches=stored)
