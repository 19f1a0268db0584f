"""Learning "same or different?" from stored embeddings, with no network in the loop."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxvision import losses
from jaxvision.losses.embeddings import Difference, pair_logits


class PairClassifier(NamedTuple):
    """A logistic head on the difference of two embeddings."""

    weights: Array
    bias: Array
    kind: Difference = "absolute"

    def __call__(self, a: Array, b: Array) -> Array:
        """For each pair, the probability that it shows one person."""
        return jax.nn.sigmoid(pair_logits(a, b, self.weights, self.bias, kind=self.kind))


@partial(jax.jit, static_argnames=("kind", "steps"))
def _minimise(
    a: Array, b: Array, same: Array, penalty: float, kind: Difference, steps: int
) -> tuple:
    def objective(head: tuple) -> Array:
        errors = losses.pair_classifier_loss(a, b, same, *head, kind=kind)
        return errors.mean() + penalty * jnp.square(head[0]).sum()

    def improve(_: int, carry: tuple) -> tuple:
        head, state = carry
        value, grad = optax.value_and_grad_from_state(objective)(head, state=state)
        updates, state = solver.update(
            grad, state, head, value=value, grad=grad, value_fn=objective
        )
        return optax.apply_updates(head, updates), state

    solver, head = optax.lbfgs(), (jnp.zeros(a.shape[-1], jnp.float32), jnp.zeros((), jnp.float32))
    return jax.lax.fori_loop(0, steps, improve, (head, solver.init(head)))[0]


def fit_pair_classifier(
    a: Array, b: Array, same: Array, *, kind: Difference = "absolute", penalty: float = 1e-4
) -> PairClassifier:
    """Logistic regression on pairs of embeddings `[pairs, size]`, with an L2 `penalty`."""
    weights, bias = _minimise(a, b, same, penalty, kind, steps=100)
    return PairClassifier(weights, bias, kind)
