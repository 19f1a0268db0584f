"""The settings of each task. Nothing here imports JAX, so `--help` is instant."""

from jaxvision.config.detection import (
    DetectorConfig,
    DetrConfig,
    FasterRcnnConfig,
    FastRcnnConfig,
    LandmarksConfig,
    LocalizerConfig,
    RcnnConfig,
    SlidingWindowConfig,
    YoloConfig,
)
from jaxvision.config.faces import FacesConfig
from jaxvision.config.style import StyleConfig
from jaxvision.config.training import TrainConfig

__all__ = [
    "DetectorConfig",
    "DetrConfig",
    "FacesConfig",
    "FastRcnnConfig",
    "FasterRcnnConfig",
    "LandmarksConfig",
    "LocalizerConfig",
    "RcnnConfig",
    "SlidingWindowConfig",
    "StyleConfig",
    "TrainConfig",
    "YoloConfig",
]
