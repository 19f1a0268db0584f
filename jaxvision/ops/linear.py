"""A linear function with a hand-written transpose, under every JAX transformation.

`jax.custom_vjp` has no forward mode and `jax.custom_derivatives.linear_call` has no `vmap`, so
this is a primitive.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

Linear = Callable[[Array, Any], Array]

_linear = Primitive("jaxvision_linear_map")


def linear_map(function: Linear, transpose: Linear, x: Array, fixed: Any) -> Array:
    """Returns `function(x, fixed)`, which must be linear in `x`. `fixed` gets no derivative.

    Forward mode applies `function` to the tangent, and reverse mode `transpose` to the cotangent.
    """
    leaves, tree = jax.tree.flatten(jax.lax.stop_gradient(fixed))
    return _linear.bind(x, *leaves, functions=(function, transpose), tree=tree)


def _apply(x: Any, *leaves: Any, functions: tuple, tree: Any) -> Array:
    return functions[0](x, tree.unflatten(leaves))


def _result_type(*types: Any, **parameters: Any) -> Any:
    return jax.make_jaxpr(lambda *arrays: _apply(*arrays, **parameters))(*types).out_avals[0]


def _jvp(primals: tuple, tangents: tuple, **parameters: Any) -> tuple[Array, Array]:
    tangent = _linear.bind(ad.instantiate_zeros(tangents[0]), *primals[1:], **parameters)
    return _linear.bind(*primals, **parameters), tangent


def _transposed(cotangent: Any, _: Any, *leaves: Any, functions: tuple, tree: Any) -> list:
    cotangent = ad.instantiate_zeros(cotangent)
    result = _linear.bind(cotangent, *leaves, functions=functions[::-1], tree=tree)
    return [result, *(None for _ in leaves)]


def _batched(axis: Any, arrays: tuple, places: tuple, *, functions: tuple, tree: Any) -> tuple:
    if all(place is None for place in places):
        return _linear.bind(*arrays, functions=functions, tree=tree), None
    arrays = tuple(map(batching.bdim_at_front, arrays, places, [axis.size] * len(arrays)))
    return _linear.bind(*arrays, functions=tuple(map(jax.vmap, functions)), tree=tree), 0


_linear.def_impl(_apply)
_linear.def_abstract_eval(_result_type)
mlir.register_lowering(_linear, mlir.lower_fun(_apply, multiple_results=False))
ad.primitive_jvps[_linear] = _jvp
ad.primitive_transposes[_linear] = _transposed
batching.fancy_primitive_batchers[_linear] = _batched
