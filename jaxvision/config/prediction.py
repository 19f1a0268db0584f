"""The settings of `jaxvision predict`."""

import dataclasses

from jaxvision.config.training import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig:
    score_threshold: float | None = None
    """Keep detections that score above this. By default, the threshold calibrated in training."""
    iou_threshold: float = 0.5
    """A detection suppresses those of its class that it overlaps by this much."""

    def chosen(self) -> dict[str, float]:
        """The settings that are not at their defaults."""
        values = {field: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}

    def check(self) -> None:
        for field, value in dataclasses.asdict(self).items():
            require(value is None or 0 <= value <= 1, field, "from 0 to 1", value)
