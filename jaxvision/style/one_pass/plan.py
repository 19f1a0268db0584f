"""Everything that defines a style run, once the defaults have been derived."""

import dataclasses
from pathlib import Path

import jax
import msgspec
from flax import nnx

from jaxvision.backend import on_cpu
from jaxvision.config.style import ObjectiveConfig, StyleConfig
from jaxvision.models.style import Painter


@dataclasses.dataclass(frozen=True, kw_only=True)
class StylePlan:
    NETWORK = ("width", "depth")

    objective: ObjectiveConfig
    paintings: int
    image_size: int
    """The side of the square that each photograph is cut to."""
    width: int
    depth: int
    batch_size: int
    learning_rate: float

    def build_model(self, *, seed: int = 0) -> Painter:
        return Painter(self.width, self.depth, rngs=nnx.Rngs(seed))

    def painting_files(self, run: Path) -> list[Path]:
        """The run's own copies, so that it can be evaluated when the originals are gone."""
        return [run / f"painting-{number + 1}.png" for number in range(self.paintings)]

    def describe(self) -> str:
        return (
            f"  image size {self.image_size} x {self.image_size}, batch {self.batch_size}\n"
            f"  network of width {self.width} and depth {self.depth}, "
            f"learning rate {self.learning_rate:.2g}"
        )


def derive_plan(config: StyleConfig) -> StylePlan:
    """On a CPU everything is small, because a short run gains most from many steps."""
    size, width, depth, batch = (128, 16, 4, 2) if on_cpu() else (256, 32, 5, 8)
    width, depth = (8, 1) if config.backbone == "tiny" else (width, depth)
    return StylePlan(
        objective=msgspec.convert(dataclasses.asdict(config), ObjectiveConfig),
        paintings=len(config.style),
        image_size=config.image_size or size,
        width=width,
        depth=depth,
        batch_size=config.batch_size or batch * jax.device_count(),
        learning_rate=config.learning_rate or 1e-2,
    )
