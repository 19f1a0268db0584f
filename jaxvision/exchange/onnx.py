"""ONNX, through jax2onnx."""

from contextlib import AbstractContextManager

import jax2onnx
import numpy as np
import onnx_ir
import onnxruntime
from onnx_ir.passes.common import RemoveUnusedNodesPass

from jaxvision import backend
from jaxvision.errors import UserError
from jaxvision.exchange import onnx_ops
from jaxvision.exchange.program import Program

OPSET = 21
NEEDS = f"A runtime for ONNX opset {OPSET}."


def tracing() -> AbstractContextManager:
    """Returns the context in which ops trace to ONNX's own operators, and to no loops."""
    return backend.onnx_operators(onnx_ops)


def _fix_empty_arrays(model: onnx_ir.Model) -> None:
    """Makes each array of no elements a constant, because jax2onnx computes those wrongly."""
    for value in [output for node in model.graph for output in node.outputs]:
        if value.dtype and value.shape and value.shape.is_static() and 0 in value.shape.dims:
            empty = onnx_ir.tensor(np.zeros(value.shape.numpy(), value.dtype.numpy()))
            constant = onnx_ir.val(f"empty_{value.name}", const_value=empty)
            model.graph.register_initializer(constant)
            value.replace_all_uses_with(constant)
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
    _fix_empty_arrays(model)
    return onnx_ir.to_proto(model).SerializeToString()


def _run_once(model: bytes, program: Program) -> None:
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, quiet, providers=["CPUExecutionProvider"])
    session.run(None, {name: np.zeros(x.shape, x.dtype) for name, x in program.inputs.items()})


def serialize(program: Program) -> bytes:
    """Converts the program, and runs it once because jax2onnx can write an invalid model."""
    try:
        _run_once(model := _convert(program), program)
    except Exception as error:  # Neither library has a type of error of its own.
        cause = repr(error)[:200]
        raise UserError(f"jax2onnx cannot convert this model; try .stablehlo ({cause})") from error
    return model
