"""A small regression with BatchNorm and noise. As a script it trains in the folder given."""

import signal
import sys

import jax
import numpy as np
import optax
from flax import nnx

from jaxvision import data, training

EXAMPLES = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
OPTIMIZER = optax.adamw(optax.linear_schedule(0.1, 0.01, 4))


def network(seed=0):
    rngs = nnx.Rngs(seed)
    return nnx.Sequential(nnx.BatchNorm(3, momentum=0.5, rngs=rngs), nnx.Linear(3, 2, rngs=rngs))


def loss_fn(model, batch, keys):
    noisy = batch + 0.1 * jax.vmap(lambda key: jax.random.normal(key, (3,)))(keys)
    return ((model(noisy) - batch[:, :2]) ** 2).mean()


def fit(folder, steps=4, devices=1, loss=loss_fn, stop_after=None, **options):
    step = training.make_step(
        loss, OPTIMIZER, schedule=training.warmup_then_decay, devices=jax.devices()[:devices]
    )

    def interruptible(state, batch):
        if int(state.step) + 1 == stop_after:
            signal.raise_signal(signal.SIGINT)
        return step(state, batch)

    options.setdefault("budget", training.Budget(steps=steps))
    batches = data.shuffled_batches(EXAMPLES, 8, seed=0)
    state = training.init_state(network(), OPTIMIZER)
    return training.fit(state, interruptible, batches, folder=folder, **options)


if __name__ == "__main__":
    fit(sys.argv[1])
