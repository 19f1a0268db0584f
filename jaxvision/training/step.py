"""The one pmapped training step."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array

from jaxvision.errors import UserError
from jaxvision.training.state import (
    DEVICE_AXIS,
    RUNNING,
    TrainState,
    count_rows,
    on_all_devices,
    spread,
)

type Metrics = dict[str, Array]
type LossFn = Callable[..., Array | tuple[Array, Metrics]]
type Step = Callable[[TrainState, Any], tuple[TrainState, Metrics]]
type Schedule = Callable[[Array, Array], Array]


def _inside_the_step() -> bool:
    try:
        return jax.lax.axis_size(DEVICE_AXIS) > 0
    except NameError:
        return False


def device_mean(value: Any) -> Any:
    """Averages a value over the devices. Use it on normalisers, such as the number of positives.

    Outside the training step there is one device, and the value comes back as it is.
    """
    return jax.lax.pmean(value, DEVICE_AXIS) if _inside_the_step() else value


def device_gather(rows: Any) -> Any:
    """Joins the rows of all devices, for a loss that compares the examples of the whole batch."""
    return jax.lax.all_gather(rows, DEVICE_AXIS, tiled=True) if _inside_the_step() else rows


def _example_keys(state: TrainState, count: int) -> Array:
    """Gives keys that depend on an example's place in the whole batch, and not on its device."""
    places = jax.lax.axis_index(DEVICE_AXIS) * count + jnp.arange(count)
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, places)


def _update_average(average: dict, latest: dict, step: Array) -> dict:
    """Updates the EMA. It spans a twentieth of the steps so far, to suit any length of run."""
    rate = jnp.maximum(20 / (20 + step.astype(jnp.float32)), 1e-4)

    def update(old: Array, new: Array) -> Array:
        is_count = not jnp.issubdtype(new.dtype, jnp.floating)
        return new if is_count else optax.incremental_update(new, old, rate)

    return jax.tree.map(update, average, latest)


@jax.jit
def _copy(state: TrainState) -> TrainState:
    """Copies a state, which may share arrays with its model and so cannot be donated."""
    return jax.tree.map(jnp.copy, state)


def check_batch_size(size: int, devices: int) -> None:
    if size % devices:
        raise UserError(f"a batch of {size} cannot be shared evenly among {devices} devices")


def _shard(batch: Any, devices: list) -> Any:
    """Places a batch alike wherever it comes from, so that the step compiles once."""
    size, count = count_rows(batch), len(devices)
    check_batch_size(size, count)
    shares = jax.tree.map(lambda x: x.reshape(count, size // count, *x.shape[1:]), batch)
    return spread(shares, devices)


def make_step(
    loss_fn: LossFn,
    optimizer: optax.GradientTransformation,
    *,
    schedule: Schedule | None = None,
    constants: tuple = (),
    devices: list | None = None,
) -> Step:
    """Makes the pmapped step: `state, metrics = step(state, batch)`.

    `loss_fn(model, batch, keys)` gets one device's share of the batch and a random key for each
    example. It returns the mean loss, or that and a dict of scalars to log. The step averages
    these and the gradients over the devices. It reuses the memory of the state that it is given.

    `schedule(step, total_steps)` scales the optimiser's update. Unlike an Optax schedule, it lets
    the length of a run be settled after the step has been compiled and timed.

    `constants` are passed to `loss_fn` after the keys. They suit large fixed arrays, such as a
    loss network's, which belong neither in the compiled code nor in a checkpoint.

    With several processes, each gives the step its own share of the batch.
    """
    devices = devices or sorted(jax.devices(), key=lambda device: device.process_index)
    own = [device for device in devices if device.process_index == jax.process_index()]
    constants = on_all_devices(constants, own)
    optimizer = optax.with_extra_args_support(optimizer)

    def objective(
        params: dict, state: TrainState, batch: Any, constants: tuple
    ) -> tuple[Array, tuple]:
        model = nnx.merge(state.graph, params, state.running, state.fixed, copy=True)
        keys = _example_keys(state, count_rows(batch))
        result = loss_fn(model, batch, keys, *constants)
        loss, metrics = result if isinstance(result, tuple) else (result, {})
        return loss, ({"loss": loss, **metrics}, nnx.to_pure_dict(nnx.state(model, RUNNING)))

    def on_one_device(
        state: TrainState, batch: Any, constants: tuple
    ) -> tuple[TrainState, Metrics]:
        gradients, (metrics, running) = jax.grad(objective, has_aux=True)(
            state.params, state, batch, constants
        )
        metrics = jax.tree.map(jnp.float32, metrics)
        gradients, metrics = jax.lax.pmean((gradients, metrics), DEVICE_AXIS)

        def value_fn(params: dict) -> Array:
            """Gives the whole batch's loss, for an optimiser with a line search."""
            # The mean of equal parameters changes nothing, but its gradient is the devices' mean.
            return device_mean(objective(device_mean(params), state, batch, constants)[0])

        extras = {"value": metrics["loss"], "grad": gradients, "value_fn": value_fn}
        updates, optimizer_state = optimizer.update(
            gradients, state.optimizer_state, state.params, **extras
        )
        if schedule is not None:
            metrics["schedule"] = schedule(state.step, state.total_steps)
            updates = optax.tree.scale(metrics["schedule"], updates)
        params = optax.apply_updates(state.params, updates)
        average = _update_average(state.average, {"params": params, "running": running}, state.step)
        state = dataclasses.replace(
            state,
            params=params,
            running=running,
            average=average,
            optimizer_state=optimizer_state,
            step=state.step + 1,
        )
        return state, metrics | {"gradient_norm": optax.tree.norm(gradients)}

    mapped = jax.pmap(
        on_one_device,
        DEVICE_AXIS,
        in_axes=(None, 0, None),
        out_axes=None,
        devices=devices,
        donate_argnums=0,
    )

    last_count = None

    def step(state: TrainState, batch: Any) -> tuple[TrainState, Metrics]:
        nonlocal last_count
        # Any state but this step's own last result may be unplaced, or share memory with a model.
        if state.step is not last_count:
            state = _copy(on_all_devices(state, own))
        state, metrics = mapped(state, _shard(batch, own), constants)
        last_count = state.step
        return state, metrics

    return step
