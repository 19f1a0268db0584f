"""A predictor's work on the device as one function of named arrays, with its weights inside."""

from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxvision.inference import Predictor

type Arrays = dict[str, jax.ShapeDtypeStruct]


class Program(NamedTuple):
    jaxpr: ClosedJaxpr
    inputs: Arrays
    outputs: Arrays

    def __call__(self, *inputs: Any) -> list[Any]:
        return jaxpr_as_fun(self.jaxpr)(*inputs)


def trace(
    predictor: Predictor, example: Any, batch_size: int, options: dict, names: tuple[str, ...]
) -> Program:
    """Traces the predictor for a batch of `example`, and calls its outputs by `names`.

    `example` is one image's input: an array, or a named tuple of them.
    """
    batch: Any = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((batch_size, *x.shape), x.dtype), example
    )
    # Without jit the weights are constants while it is traced.
    jaxpr, outputs = jax.make_jaxpr(
        lambda inputs: predictor.function(predictor.weights, inputs, options), return_shape=True
    )(batch)
    inputs = batch._asdict() if hasattr(batch, "_asdict") else {"images": batch}
    return Program(jaxpr, inputs, dict(zip(names, jax.tree.leaves(outputs), strict=True)))
