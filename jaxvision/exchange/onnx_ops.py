"""NMS and RoIAlign for ONNX files, through ONNX's own operators.

Runtimes have fast kernels for those, and jax2onnx cannot convert the loops in ours.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx_ir
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import batching
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive
from jaxtyping import Array, ScalarLike

type Node = Callable[..., Any]
"""`node("Gather", x, [0, 2], axis=1)` adds an operator. Inputs may be constants."""

_DISCARDED = np.float32(-np.inf)

_nodes = Primitive("jaxvision_onnx_nodes")
_nodes.def_abstract_eval(lambda *_, build, shape: ShapedArray(shape, np.float32))


def from_nodes(build: Callable[..., Any], shape: tuple[int, ...], *arrays: Array) -> Array:
    """Stands for the float32 result of `build(node, *arrays)`. It can be traced, but not run.

    Under `vmap`, all the arrays gain a leading axis, which `build` must allow for.
    """
    return _nodes.bind(*arrays, build=build, shape=shape)


def _batched(axis: Any, arrays: tuple, places: tuple, *, build: Any, shape: tuple) -> tuple:
    if all(place is None for place in places):
        return from_nodes(build, shape, *arrays), None
    leading = map(partial(batching.bdim_at_front, size=axis.size), arrays, places)
    return from_nodes(build, (axis.size, *shape), *leading), 0


batching.fancy_primitive_batchers[_nodes] = _batched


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


def _surviving_scores(
    count: int, limit: int, node: Node, boxes: Any, scores: Any, labels: Any, threshold: Any
) -> Any:
    """Sets the scores of suppressed boxes to -inf. The operator takes a row for each class."""
    boxes, scores = node("Reshape", boxes, [-1, count, 4]), node("Reshape", scores, [-1, count])
    end = node("Add", node("ReduceMax", labels, keepdims=0), np.int32(1))
    classes = node("Reshape", node("Range", np.int32(0), end, np.int32(1)), [-1, 1])
    belongs = node("Equal", node("Reshape", labels, [-1, 1, count]), classes)
    rows = node("Where", belongs, node("Unsqueeze", scores, [1]), _DISCARDED)
    limits = [limit], node("Gather", node("Reshape", threshold, [-1]), [0]), [_DISCARDED]
    kept = node("Gather", node("NonMaxSuppression", boxes, rows, *limits), [0, 2], axis=1)
    nothing = node("Expand", _DISCARDED, node("Shape", scores))
    return node("ScatterND", nothing, kept, node("GatherND", scores, kept))


def nms(
    boxes: Array, scores: Array, labels: Array | None, max_output: int, iou_threshold: ScalarLike
) -> Array:
    """Does the work of `ops.nms`, which gives the score -inf to each box that may not be kept."""
    labels = jnp.zeros(scores.shape, jnp.int32) if labels is None else labels.astype(jnp.int32)
    count = scores.shape[-1]
    # ONNX suppresses only above the threshold, and `ops.nms` at it too.
    threshold = jnp.float32(iou_threshold) * np.float32(1 - 2**-23)
    arrays = boxes.astype(jnp.float32), scores, jnp.maximum(labels, 0), threshold
    surviving = from_nodes(partial(_surviving_scores, count, max_output), scores.shape, *arrays)
    best, kept = jax.lax.top_k(surviving, min(max_output, count))
    spare = [(0, 0)] * (kept.ndim - 1) + [(0, max_output - kept.shape[-1])]
    return jnp.pad(jnp.where(best > _DISCARDED, kept, -1), spare, constant_values=-1)


def _pooled(shape: tuple, count: int, attributes: dict, node: Node, maps: Any, boxes: Any) -> Any:
    maps = node("Transpose", node("Reshape", maps, [-1, *shape]), perm=[0, 3, 1, 2])
    boxes = node("Reshape", boxes, [-1, 4])
    images = node("Div", node("Range", 0, node("Gather", node("Shape", boxes), 0), 1), count)
    return node("Transpose", node("RoiAlign", maps, boxes, images, **attributes), perm=[0, 2, 3, 1])


def roi_align(
    maps: Sequence[Array], cells: Array, level: Array, bins: int, sampling_ratio: int, aligned: bool
) -> Array:
    """Pools each box, given in `cells` of its own map, from `maps[level]`."""
    attributes = {
        "output_height": bins,
        "output_width": bins,
        "sampling_ratio": max(sampling_ratio, 0),
        "coordinate_transformation_mode": "half_pixel" if aligned else "output_half_pixel",
    }
    shape, total = (*level.shape, bins, bins, maps[0].shape[-1]), jnp.float32(0)
    for index, features in enumerate(maps):
        build = partial(_pooled, features.shape[-3:], level.shape[-1], attributes)
        pooled = from_nodes(build, shape, features.astype(jnp.float32), cells)
        total = jnp.where((level == index)[..., None, None, None], pooled, total)
    return total
