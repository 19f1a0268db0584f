"""A predictor's work on the device as one function of named arrays, with its weights inside."""

from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxvision.inference import Predictor

Arrays = dict[str, jax.ShapeDtypeStruct]


class Program(NamedTuple):
    jaxpr: ClosedJaxpr
    inputs: Arrays
    outputs: Arrays

    def __call__(self, *inputs: Any) -> list[Any]:
        return jaxpr_as_fun(self.jaxpr)(*inputs)


def trace(
    predictor: Predictor, example: Any, batch_size: int, options: dict, names: tuple[str, ...]
) -> Program:
    """`example` is one image's array or named tuple of them. `names` are for the outputs."""
    batch: Any = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((batch_size, *x.shape), x.dtype), example
    )
    # Without its jit, so that the weights are constants while it is traced.
    predict = predictor.program.__wrapped__
    jaxpr, outputs = jax.make_jaxpr(
        lambda inputs: predict(predictor.weights, inputs, options), return_shape=True
    )(batch)
    inputs = batch._asdict() if hasattr(batch, "_asdict") else {"images": batch}
    return Program(jaxpr, inputs, dict(zip(names, jax.tree.leaves(outputs), strict=True)))
