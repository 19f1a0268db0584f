"""StableHLO, as `jax.export` writes it."""

from contextlib import AbstractContextManager

import jax

from jaxvision.exchange.program import Program

PLATFORMS = ("cpu", "cuda", "rocm", "tpu")
NEEDS = "flatbuffers, and JAX from the version below to one about six months newer. Keep the run."


def tracing() -> AbstractContextManager:
    """Asks for true float32. By default GPUs and TPUs round the inputs of products."""
    return jax.default_matmul_precision("highest")


def serialize(program: Program) -> bytes:
    named = jax.jit(lambda *inputs: dict(zip(program.outputs, program(*inputs), strict=True)))
    return bytes(
        jax.export.export(named, platforms=PLATFORMS)(*program.inputs.values()).serialize()
    )
