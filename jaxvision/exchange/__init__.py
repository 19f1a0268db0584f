"""Weights from other libraries in, and models and labels for other programs out."""

from jaxvision.exchange.exporting import export
from jaxvision.exchange.importing import import_weights

__all__ = ["export", "import_weights"]
