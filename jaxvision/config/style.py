"""The settings of `jaxvision stylize` and of `jaxvision train style`."""

import dataclasses
import math
from pathlib import Path
from typing import Literal

from jaxvision.config.training import TrainConfig, require, require_positive
from jaxvision.errors import UserError

SMALLEST_SIDE = 16
"""VGG's deepest layers see an image at a sixteenth of its size."""
LARGEST_SIDE = 16384
STANDARD_SIDE = 256
"""The long side from which the standard objective keeps a photograph's layout."""


def _require_side(field: str, side: int | None) -> None:
    holds = side is None or SMALLEST_SIDE <= side <= LARGEST_SIDE
    require(holds, field, f"from {SMALLEST_SIDE} to {LARGEST_SIDE}", side)


def _require_weights(field: str, weights: tuple[float, ...] | None, count: int, of: str) -> None:
    if weights is not None:
        shown = " ".join(f"{weight:g}" for weight in weights) or "empty"
        require(len(weights) == count, field, f"one number for each of the {count} {of}", shown)
        usable = all(0 <= weight < math.inf for weight in weights) and any(weights)
        require(usable, field, "0 or more, with one above 0", shown)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectiveConfig:
    """The terms of the objective, alpha * content + beta * style, and the optional further two."""

    alpha: float = 1.0
    """The weight of the content cost."""
    beta: float = 100.0
    """The weight of the style cost."""
    smoothness: float = 0.0
    """The weight of the total variation. Raise it to calm a grainy image."""
    layout: float = 0.0
    """The weight of the layout cost, which keeps the photograph's broad light and dark areas."""
    content_layers: tuple[str, ...] = ("relu4_2",)
    """Where the photograph's features are kept. Earlier layers keep more detail."""
    style_layers: tuple[str, ...] = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
    """Where the style is matched. Later layers carry larger patterns."""
    layer_weights: tuple[float, ...] | None = None
    """A weight for each style layer. By default they are equal and sum to 1."""
    blend: tuple[float, ...] | None = None
    """Each painting's share of the style. Equal by default."""
    style_scale: float = 1.0
    """The painting's long side over the image's. More gives larger strokes."""
    keep_colours: bool = False
    """Keep the photograph's colours, and take only light and dark from the painting."""
    backbone: Literal["vgg16", "vgg19", "tiny"] = "vgg16"
    """The VGGs have ImageNet weights. tiny has random ones, with no download and poor taste."""

    @property
    def layers(self) -> tuple[str, ...]:
        return self.content_layers + self.style_layers

    def objective_at(
        self, long_side: int, *, start_has_layout: bool = False, boldness: float = 1
    ) -> "ObjectiveConfig":
        """Gives the objective for images of this size, with nothing left to derive."""
        return self

    def check_objective(self, paintings: int) -> None:
        if not paintings:
            raise UserError("give at least one painting to take the style from")
        for field in ("alpha", "beta", "smoothness", "layout"):
            value = getattr(self, field)
            require(0 <= value < math.inf, field, "0 or more", value)
        for field in ("content_layers", "style_layers"):
            require(bool(getattr(self, field)), field, "one or more layers", "empty")
        require(0 < self.style_scale <= 8, "style_scale", "above 0 and up to 8", self.style_scale)
        _require_weights(
            "layer_weights", self.layer_weights, len(self.style_layers), "style layers"
        )
        _require_weights("blend", self.blend, paintings, "paintings")


@dataclasses.dataclass(frozen=True, kw_only=True)
class StylizeConfig(ObjectiveConfig):
    """Weights and layers that are not given are derived from the size and the start."""

    alpha: float | None = None  # type: ignore[assignment]
    """The weight of the content cost. By default 1."""
    beta: float | None = None  # type: ignore[assignment]
    """The weight of the style cost. By default 100, but less under 256 pixels or from noise."""
    smoothness: float | None = None  # type: ignore[assignment]
    """The weight of the total variation, which calms a grainy image. 0 unless from noise."""
    layout: float | None = None  # type: ignore[assignment]
    """The weight of the cost that keeps broad light and dark areas. 0 unless beta is lowered."""
    content_layers: tuple[str, ...] | None = None  # type: ignore[assignment]
    """Where the photograph's features are kept, such as relu4_2. Earlier layers keep more."""
    style_layers: tuple[str, ...] | None = None  # type: ignore[assignment]
    """Where the style is matched, such as relu1_1 to relu5_1. Later ones carry larger patterns."""
    size: int | None = None
    """The image's long side. By default the photograph's, up to 512 on a CPU and 1,024 else."""
    steps: int | None = None
    """Steps at each size from coarse to fine. By default 150, or on a CPU as few as 60."""
    start: str = "content"
    """What to start from: "content", "noise", or an image file."""
    optimizer: Literal["lbfgs", "adam", "sgd"] = "lbfgs"
    """L-BFGS, Adam, or gradient descent with steps of a set length."""
    learning_rate: float | None = None
    """The peak learning rate, for pixels from 0 to 1. By default it is derived."""
    coarse_to_fine: bool = True
    """Paint small versions first and refine them, so that every size has the same look."""
    weights: Path | None = None
    """A local safetensors file of the VGG weights, in place of the download."""
    seed: int = 0
    """Seeds the noise."""

    @property
    def start_file(self) -> Path | None:
        return None if self.start in ("content", "noise") else Path(self.start)

    @property
    def layers(self) -> tuple[str, ...]:
        """The layers of the standard objective, which reach as deep as any that are derived."""
        return self._over(ObjectiveConfig()).layers

    def _over(self, defaults: ObjectiveConfig) -> ObjectiveConfig:
        given = {name: value for name in vars(defaults) if (value := vars(self)[name]) is not None}
        return dataclasses.replace(defaults, **given)

    def objective_at(
        self, long_side: int, *, start_has_layout: bool = False, boldness: float = 1
    ) -> ObjectiveConfig:
        """Gives the standard objective where that keeps the layout, and elsewhere a firmer one.

        A small image has so few deep features that the painting's Gram matrices dictate their
        places, and from noise deep features alone do not bring the layout back. A given alpha or
        beta is a balance between the standard terms, so it leaves them as they are.

        `boldness` is how many times a usual painting's style cost this painting's is.
        """
        standard, has_layout = ObjectiveConfig(), start_has_layout or self.start == "content"
        is_balanced = self.alpha is not None or self.beta is not None
        if is_balanced or (has_layout and long_side >= STANDARD_SIDE):
            return self._over(standard)
        beta, smoothness, layout = (20, 0, 200) if has_layout else (5, 20, 500)
        firmer = ObjectiveConfig(
            beta=beta * min(1, long_side / STANDARD_SIDE) / max(1, boldness),
            smoothness=smoothness,
            layout=layout,
            content_layers=("relu3_1",),
            style_layers=standard.style_layers[: None if self.layer_weights else -1],
        )
        return self._over(firmer)

    def check(self, paintings: int) -> None:
        self._over(ObjectiveConfig()).check_objective(paintings)
        require_positive(self, "steps", "learning_rate")
        _require_side("size", self.size)
        require(self.seed >= 0, "seed", "0 or more", self.seed)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordConfig:
    snapshots: Path | None = None
    """A folder for images of the progress."""
    gif: Path | None = None
    """A .gif file for an animation of the progress."""
    plot: Path | None = None
    """A .png file for a plot of the costs."""
    every: int = 10
    """Steps between two snapshots or frames."""

    def check(self, *, of_folder: bool) -> None:
        require_positive(self, "every")
        for field, path, suffix in (("gif", self.gif, ".gif"), ("plot", self.plot, ".png")):
            require(not path or path.suffix.lower() == suffix, field, f"a {suffix} file", path)
        if of_folder and (self.snapshots or self.gif or self.plot):
            raise UserError("--snapshots, --gif and --plot follow one photograph, not a folder")


@dataclasses.dataclass(frozen=True, kw_only=True)
class StyleConfig(ObjectiveConfig, TrainConfig):
    """Train a network that paints any photograph in one style, in one pass."""

    TASK = "style"

    data: str | None = None
    """A folder of photographs, an annotation file, "tfds:NAME" or "synthetic"."""
    style: tuple[Path, ...]
    """The painting, or several to blend."""
    image_size: int | None = None
    """The side of the squares that training cuts from the photographs. Derived if not given."""

    def check(self) -> None:
        super().check()
        self.check_objective(len(self.style))
        _require_side("image_size", self.image_size)
