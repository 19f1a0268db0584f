"""StableHLO, as `jax.export` writes it."""

import contextlib

import jax

from jaxvision.exchange.program import Program

PLATFORMS = ("cpu", "cuda", "rocm", "tpu")
NEEDS = "flatbuffers, and JAX from the version below to one about six months newer. Keep the run."

tracing = contextlib.nullcontext


def serialize(program: Program) -> bytes:
    named = jax.jit(lambda *inputs: dict(zip(program.outputs, program(*inputs), strict=True)))
    return bytes(
        jax.export.export(named, platforms=PLATFORMS)(*program.inputs.values()).serialize()
    )
