"""A predictor's work on the device as one function of named arrays, with its weights inside."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxvision.inference import Predictor

Arrays = dict[str, jax.ShapeDtypeStruct]


def _by_name(tree: Any, lone_name: str) -> dict[str, Any]:
    """The arrays under their fields' names. Those in a plain tuple are numbered."""
    named = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        name = jax.tree_util.keystr(path, simple=True, separator="_")
        named[name if name[:1].isalpha() else f"{lone_name}_{name}".rstrip("_")] = leaf
    return named


class Program(NamedTuple):
    jaxpr: ClosedJaxpr
    inputs: Arrays
    outputs: Arrays

    def __call__(self, *inputs: Any) -> list[Any]:
        return jaxpr_as_fun(self.jaxpr)(*inputs)


def trace(predictor: Predictor, example: Any, batch_size: int, options: dict, name: str) -> Program:
    """`example` is one picture's inputs, and `name` that of an output that has none."""
    batch = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((batch_size, *np.shape(x)), np.asarray(x).dtype), example
    )
    # Without its jit, so that the weights are constants while it is traced.
    predict = predictor.program.__wrapped__
    jaxpr, outputs = jax.make_jaxpr(
        lambda inputs: predict(predictor.weights, inputs, options), return_shape=True
    )(batch)
    return Program(jaxpr, _by_name(batch, "images"), _by_name(outputs, name))
