"""Timing an array function from a table, alone or beside its PyTorch form."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.timing import Row, Timing, time_calls, time_torch

_TINY_BYTES, _REPEATS = 100_000, 50


class Case(NamedTuple):
    work: str
    ours: Callable
    arrays: tuple
    peer: Callable | None = None
    peer_name: str = "PyTorch"
    gradient: bool = False
    """Whether to time the gradient of the sum, toward the first array, with the value."""


def _with_gradient(function: Callable) -> Callable:
    return jax.value_and_grad(lambda *arrays: sum(x.sum() for x in _leaves(function(*arrays))))


def _with_torch_gradient(function: Callable) -> Callable:
    import torch

    def call(first: Any, *others: Any) -> tuple:
        first = first.detach().requires_grad_()
        value = function(first, *others).sum()
        return value.detach(), *torch.autograd.grad(value, first)

    return call


def _leaves(result: Any) -> list:
    return jax.tree.leaves(result)


def _time_inside_jit(function: Callable, arrays: tuple) -> Timing:
    """For work so small that a call from Python would be most of it."""
    copies = jax.device_put([np.stack([array] * _REPEATS) for array in arrays])
    loop = jax.jit(lambda copies: jax.lax.map(lambda arrays: function(*arrays), copies))
    timing = time_calls(lambda: loop(copies), seconds=0.1)
    result = jax.tree.map(lambda x: np.asarray(x)[0], timing.result)
    return timing._replace(steady=timing.steady / _REPEATS, result=result)


def measure(case: Case, *, with_peer: bool) -> Row:
    function, work, peer = (
        _with_gradient(case.ours) if case.gradient else case.ours,
        case.work,
        None,
    )
    if case.peer and sum(array.nbytes for array in case.arrays) < _TINY_BYTES:
        ours, work = _time_inside_jit(function, case.arrays), f"{work}, inside `jit`"
    else:
        jitted, arrays = jax.jit(function), jax.device_put(case.arrays)
        ours = time_calls(lambda: jitted(*arrays), seconds=0.1)
    if with_peer and case.peer:
        theirs = _with_torch_gradient(case.peer) if case.gradient else case.peer
        peer = time_torch(theirs, *case.arrays, seconds=0.1)
        for mine, expected in zip(_leaves(ours.result), _leaves(peer.result), strict=True):
            error = np.linalg.norm(mine - expected.cpu().numpy())
            assert error <= 1e-3 * np.linalg.norm(mine), f"{work} differs from its peer"
    return Row(work, ours, peer, case.peer_name)
