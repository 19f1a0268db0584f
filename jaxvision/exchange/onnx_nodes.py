"""Putting ONNX nodes of our own choosing into a traced function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx_ir
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import batching
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive
from jaxtyping import Array

Node = Callable[..., Any]
"""`node("Gather", x, [0, 2], axis=1)` adds an operator. Inputs may be constants."""

_nodes = Primitive("jaxvision_onnx_nodes")
_nodes.def_abstract_eval(lambda *_, build, shape: ShapedArray(shape, np.float32))


def from_nodes(build: Callable[..., Any], shape: tuple[int, ...], *arrays: Array) -> Array:
    """The float32 result of `build(node, *arrays)`, reshaped. It can be traced, but not run.

    Under `vmap`, all the arrays gain a leading axis, which `build` must allow for.
    """
    return _nodes.bind(*arrays, build=build, shape=shape)


def _batched(arrays: tuple, axes: tuple, *, build: Any, shape: tuple) -> tuple[Array, int]:
    pairs = list(zip(arrays, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    leading = (batching.bdim_at_front(x, axis, size) for x, axis in pairs)
    return from_nodes(build, (size, *shape), *leading), 0


batching.primitive_batchers[_nodes] = _batched


def _add_node(context: Any, kind: str, *inputs: Any, **attributes: Any) -> Any:
    values = (
        x if isinstance(x, onnx_ir.Value) else context.bind_const_for_var(object(), np.asarray(x))
        for x in inputs
    )
    outputs = [context.fresh_name(kind)]
    return getattr(context.builder, kind)(*values, _outputs=outputs, **attributes)


@register_primitive(jaxpr_primitive=_nodes.name)
class _Lowering(PrimitiveLeafPlugin):
    def lower(self, ctx: Any, eqn: Any) -> None:
        node, shape = partial(_add_node, ctx), eqn.params["shape"]
        built = eqn.params["build"](node, *map(ctx.get_value_for_var, eqn.invars))
        result = node("Reshape", built, list(shape))
        result.dtype, result.shape = onnx_ir.DataType.FLOAT, onnx_ir.Shape(shape)
        ctx.bind_value_for_var(eqn.outvars[0], result)
