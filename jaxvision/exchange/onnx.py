"""ONNX, through jax2onnx."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import jax
import jax2onnx
import numpy as np
import onnx_ir
import onnxruntime
from onnx_ir.passes.common import RemoveUnusedNodesPass

from jaxvision import ops
from jaxvision.errors import UserError
from jaxvision.exchange import onnx_ops
from jaxvision.exchange.program import Program

OPSET = 21
_apart = jax.make_user_context(False)
"""Keeps what is traced for ONNX out of the traces that `jit` reuses."""


@contextmanager
def tracing() -> Iterator[None]:
    with (
        _apart(True),
        mock.patch.object(ops, "nms", onnx_ops.nms),
        mock.patch.object(ops.pooling, "_align", onnx_ops.align),
    ):
        yield


def _drop_empty_arrays(model: onnx_ir.Model) -> None:
    """`jnp.pad` joins empty arrays where it pads nothing, and jax2onnx reshapes those wrongly."""
    for node in model.graph.all_nodes():
        if node.op_type == "Concat":
            parts = [
                x for x in node.inputs if x is None or x.shape is None or 0 not in x.shape.dims
            ]
            node.resize_inputs(len(parts))
            for index, part in enumerate(parts):
                node.replace_input_with(index, part)
    RemoveUnusedNodesPass()(model)


def _convert(program: Program) -> bytes:
    model = jax2onnx.to_onnx(
        lambda *inputs: program(*inputs),
        list(program.inputs.values()),
        model_name="jaxvision",
        opset=OPSET,
        return_mode="ir",
        input_names=list(program.inputs),
        output_names=list(program.outputs),
    )
    _drop_empty_arrays(model)
    return onnx_ir.to_proto(model).SerializeToString()


def serialize(program: Program) -> bytes:
    """Runs the model once, because jax2onnx can write one that no runtime takes."""
    zeros = {name: np.zeros(x.shape, x.dtype) for name, x in program.inputs.items()}
    try:
        model = _convert(program)
        onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, zeros)
    except Exception as error:  # Neither library has a type of error of its own.
        cause = str(error).strip().split("\n")[0][:200]
        raise UserError(f"jax2onnx cannot convert this model; try .stablehlo ({cause})") from error
    return model
