"""Object detection, face recognition and neural style transfer in functional JAX."""

import importlib
from typing import Any

from jaxvision.errors import UserError
from jaxvision.tasks import compare, evaluate, load, recipe, train

__all__ = ["UserError", "compare", "evaluate", "load", "recipe", "train"]
_PACKAGES = ("data", "exchange", "faces", "losses", "metrics", "models", "ops", "style", "training")


def __getattr__(name: str) -> Any:
    """Imports a package on first use, so that `import jaxvision` alone loads no JAX."""
    if name in _PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
