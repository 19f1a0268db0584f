"""Training in several processes through `jax.distributed`. With one, all of this does nothing.

Every process runs the same command, and must call these functions in the same order.
"""

import json
import os
import re
import signal
import socket
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxvision import console
from jaxvision.config.training import TrainConfig
from jaxvision.errors import UserError

_SILENCE_SECONDS = 30
"""After this long without a sign of life from one process, the others exit."""

_LEAVING_SECONDS = 15
"""How long a process that is exiting waits for the others."""


def is_first() -> bool:
    """Whether this is the process that writes the run folder, validates and prints."""
    return jax.process_index() == 0


def _refuse_hidden_loopback(address: str) -> None:
    """Refuses a name that means loopback here, as Debian makes a machine's own name do."""
    host = address.rpartition(":")[0]
    if host == "localhost" or host.startswith("127."):
        return
    with suppress(OSError):
        if (found := socket.gethostbyname(host)).startswith("127."):
            raise UserError(
                f"--coordinator {address}: here {host} means {found}, which no other machine can "
                "reach; give an IP address, or set JAX_COORDINATOR_BIND_ADDRESS"
            )


def _connect(config: TrainConfig) -> None:
    where = config.coordinator or f"--cluster {config.cluster}"
    # JAX would listen on every interface, even when asked for loopback.
    listen_at = os.getenv("JAX_COORDINATOR_BIND_ADDRESS", config.coordinator)
    if listen_at and config.process_id == 0:
        _refuse_hidden_loopback(listen_at)
    console.say(f"Waiting up to five minutes for the other processes ({where}).")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        jax.distributed.initialize(
            config.coordinator,
            config.processes,
            config.process_id,
            cluster_detection_method=config.cluster or "deactivate",
            coordinator_bind_address=listen_at,
            heartbeat_timeout_seconds=_SILENCE_SECONDS,
            shutdown_timeout_seconds=_LEAVING_SECONDS,
        )
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{where}: cannot join the other processes: {error}") from error
    signal.signal(signal.SIGTERM, on_sigterm)  # JAX has put in a handler that swallows it.
    # The devices connect on first use and wait only briefly, so do that while all are in step.
    jax.pmap(lambda x: jax.lax.psum(x, "all"), "all")(np.zeros(jax.local_device_count())).tolist()


@contextmanager
def joined(config: TrainConfig) -> Iterator[None]:
    """Connects to the processes that `config` names, if any. Nothing looks for them unasked."""
    if (config.coordinator or config.cluster) and not jax.distributed.is_initialized():
        _connect(config)
    quiet = console.quiet.set(not is_first())
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        # The GPUs of one process use NCCL too.
        if jax.process_count() == 1 or not re.search("Gloo|NCCL", str(error)):
            raise
        raise UserError(
            f"{config.out}: the connection to another process broke, so training stopped; "
            f"the same commands resume from the last checkpoint. The cause was: {error}"
        ) from error
    finally:
        console.quiet.reset(quiet)


def gather(*values: int) -> np.ndarray:
    """Gives each process's values, as `[processes, values]`. It waits for all of them."""
    row = np.array([values], np.int32)
    return row if jax.process_count() == 1 else multihost_utils.process_allgather(row, tiled=True)


def is_same_everywhere(document: Any) -> bool:
    marks = gather(zlib.crc32(json.dumps(document).encode()) // 2)
    return bool((marks == marks[0]).all())


def _broadcast(text: str) -> str:
    encoded = text.encode()
    size = 1024 * (1 + int(gather(len(encoded))[0, 0]) // 1024)  # Few sizes, few compilations.
    return bytes(gather(*encoded.ljust(size))[0].tolist()).decode()


def on_first(work: Callable[[], Any]) -> Any:
    """Runs `work` in the first process. All get its result, which is JSON, or its UserError."""
    if jax.process_count() == 1:
        return work()
    try:
        outcome = {"result": work() if is_first() else None}
    except UserError as error:
        outcome = {"error": str(error)}
    outcome = json.loads(_broadcast(json.dumps(outcome)))
    if "error" in outcome:
        raise UserError(outcome["error"])
    return outcome["result"]
