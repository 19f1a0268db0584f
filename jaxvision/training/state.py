"""All that training changes, as one pytree of plain arrays."""

import dataclasses
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array

from jaxvision.models.layers import Frozen

DEVICE_AXIS = "devices"
"""The name of the pmapped axis, for collectives inside a loss."""
RUNNING = nnx.Any(nnx.BatchStat, nnx.RngCount)
"""The variables that a forward pass changes."""
UNKNOWN_LENGTH = 2**31 - 1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainState:
    graph: Any = dataclasses.field(metadata={"static": True}, repr=False)
    params: dict
    running: dict
    """The batch statistics, which a forward pass changes."""
    fixed: dict
    """The frozen parameters, and constants such as the anchors."""
    average: dict
    """The exponential moving average (EMA) of `params` and `running`."""
    optimizer_state: Any
    key: Array
    """A key's raw data. With several processes, pmap would wait for a typed key at every step."""
    step: Array
    total_steps: Array

    def model(self, *, averaged: bool = True) -> Any:
        """Gives the network in evaluation mode. It shares its arrays with this state."""
        latest = {"params": self.params, "running": self.running}
        weights = self.average if averaged else latest
        model = nnx.merge(self.graph, weights["params"], weights["running"], self.fixed, copy=True)
        model.eval()
        return model

    def with_length(self, steps: int) -> "TrainState":
        total = jax.device_put(np.int32(steps), getattr(self.total_steps, "sharding", None))
        return dataclasses.replace(self, total_steps=total)


def count_rows(batch: Any) -> int:
    return len(jax.tree.leaves(batch)[0])


def _sharding(devices: list | None, *axes: str) -> jax.NamedSharding:
    mesh = jax.sharding.Mesh(devices or jax.local_devices(), DEVICE_AXIS)
    return jax.NamedSharding(mesh, jax.P(*axes))


def on_all_devices(tree: Any, devices: list | None = None) -> Any:
    """Places a copy on each device, as the step leaves it, so that the step compiles once."""
    return jax.device_put(tree, _sharding(devices))


def spread(batch: Any, devices: list | None = None) -> Any:
    """Gives each device an equal share of a batch's rows. A batch that has none stays as it is."""
    if count_rows(batch) % len(devices or jax.local_devices()):
        return batch
    return jax.device_put(batch, _sharding(devices, DEVICE_AXIS))


def init_state(
    model: nnx.Module, optimizer: optax.GradientTransformation, *, seed: int = 0
) -> TrainState:
    """Gives the state before the first step, with BatchNorm synchronised over the devices."""
    model = nnx.clone(model)
    model.train()
    for _, layer in nnx.iter_modules(model):
        if isinstance(layer, nnx.BatchNorm):
            layer.axis_name = DEVICE_AXIS
            layer.use_running_average = isinstance(layer.mean, Frozen)
    graph, *parts = nnx.split(model, nnx.Param, RUNNING, ...)
    params, running, fixed = map(nnx.to_pure_dict, parts)
    return TrainState(
        graph=graph,
        params=params,
        running=running,
        fixed=fixed,
        average={"params": params, "running": running},
        optimizer_state=jax.jit(optimizer.init)(params),
        key=jax.random.key_data(jax.random.key(seed)),
        step=jax.device_put(np.int32(0)),
        total_steps=jax.device_put(np.int32(UNKNOWN_LENGTH)),
    )
