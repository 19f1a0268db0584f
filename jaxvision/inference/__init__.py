"""Running a trained network on images. Nothing here knows a task."""

from jaxvision.inference.predictor import Predictor, Prepared, is_several

__all__ = ["Predictor", "Prepared", "is_several"]
