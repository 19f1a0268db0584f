"""`ops.nms` for ONNX files, through ONNX's own NonMaxSuppression.

Runtimes have a fast kernel for that operator, where they would step slowly through our loops.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx_ir
from jax.extend.core import Primitive
from jax.interpreters import batching
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive
from jaxtyping import Array, ScalarLike

_surviving_scores = Primitive("jaxvision_surviving_scores")
"""Scores `[..., n]`, with -inf for the suppressed boxes. It is only ever traced, never run."""
_surviving_scores.def_abstract_eval(lambda boxes, scores, labels, threshold, *, limit: scores)


def _batched(arguments: tuple, axes: tuple, *, limit: int) -> tuple[Array, int]:
    *arrays, threshold = arguments
    size = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=False) if axis is not None)
    leading = [batching.bdim_at_front(x, axis, size) for x, axis in zip(arrays, axes, strict=False)]
    return _surviving_scores.bind(*leading, threshold, limit=limit), 0


batching.primitive_batchers[_surviving_scores] = _batched


@register_primitive(jaxpr_primitive=_surviving_scores.name)
class _Lowering(PrimitiveLeafPlugin):
    def lower(self, ctx: Any, eqn: Any) -> None:
        def node(kind: str, *inputs: Any, **attributes: Any) -> Any:
            values = (x if isinstance(x, onnx_ir.Value) else constant(x) for x in inputs)
            return getattr(ctx.builder, kind)(
                *values, _outputs=[ctx.fresh_name(kind)], **attributes
            )

        def constant(value: Any) -> Any:
            return ctx.bind_const_for_var(object(), np.asarray(value))

        boxes, scores, labels, threshold = map(ctx.get_value_for_var, eqn.invars)
        shape, never = eqn.outvars[0].aval.shape, np.float32(-np.inf)
        boxes = node("Reshape", boxes, [-1, shape[-1], 4])
        scores, labels = (node("Reshape", x, [-1, 1, shape[-1]]) for x in (scores, labels))
        # The operator takes a row of scores for each class.
        count = node("Add", node("ReduceMax", labels, keepdims=0), np.int32(1))
        classes = node("Reshape", node("Range", np.int32(0), count, np.int32(1)), [-1, 1])
        rows = node("Where", node("Equal", labels, classes), scores, never)
        limits = [eqn.params["limit"]], node("Reshape", threshold, [1]), np.full(1, never)
        kept = node("Gather", node("NonMaxSuppression", boxes, rows, *limits), [0, 2], axis=1)
        scores = node("Reshape", scores, [-1, shape[-1]])
        nothing = node("Expand", never, node("Shape", scores))
        surviving = node("ScatterND", nothing, kept, node("GatherND", scores, kept))
        result = node("Reshape", surviving, list(shape))
        result.dtype, result.shape = onnx_ir.DataType.FLOAT, onnx_ir.Shape(shape)
        ctx.bind_value_for_var(eqn.outvars[0], result)


def nms(
    boxes: Array,
    scores: Array,
    labels: Array | None = None,
    *,
    max_output: int,
    iou_threshold: ScalarLike = 0.5,
    score_threshold: ScalarLike = -jnp.inf,
) -> Array:
    labels = jnp.zeros(scores.shape, jnp.int32) if labels is None else labels.astype(jnp.int32)
    valid = (scores > score_threshold) & (labels >= 0) & jnp.isfinite(boxes).all(axis=-1)
    scores = jnp.where(valid, scores.astype(jnp.float32), -jnp.inf)
    # ONNX suppresses above the threshold, and we at it too.
    threshold = jnp.float32(iou_threshold) * np.float32(1 - 2**-23)
    surviving = _surviving_scores.bind(
        boxes.astype(jnp.float32), scores, jnp.maximum(labels, 0), threshold, limit=max_output
    )
    best, kept = jax.lax.top_k(surviving, min(max_output, scores.shape[-1]))
    spare = [(0, 0)] * (kept.ndim - 1) + [(0, max_output - kept.shape[-1])]
    return jnp.pad(jnp.where(best > -jnp.inf, kept, -1), spare, constant_values=-1)
