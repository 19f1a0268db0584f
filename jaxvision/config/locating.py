"""The settings of the tasks that look for one thing in a picture."""

import dataclasses
from pathlib import Path

from jaxvision.config.backbone import BackboneConfig
from jaxvision.config.training import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocatingConfig(BackboneConfig):
    backgrounds: Path | None = None
    """A folder of pictures with nothing to find, to learn from besides crops of the data."""

    def check(self) -> None:
        super().check()
        folder = self.backgrounds
        require(folder is None or Path(folder).is_dir(), "backgrounds", "a folder", folder)
