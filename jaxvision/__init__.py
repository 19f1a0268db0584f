"""Object detection, face recognition and neural style transfer in functional JAX."""

from jaxvision.errors import UserError
from jaxvision.tasks import load, train

__all__ = ["UserError", "load", "train"]
