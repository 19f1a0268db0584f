"""What a run stores about its network, and the one way from a run to its predictor."""

import abc
import dataclasses
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from flax import nnx

from jaxvision import models
from jaxvision.config.backbones import OWN_BACKBONE
from jaxvision.errors import UserError
from jaxvision.models.layers import blank
from jaxvision.run import Run
from jaxvision.training.checkpoints import best_figures, restore_whole


class ClassAxis(NamedTuple):
    """The axis of a variable that grows with the classes, and what each place on it stands for."""

    axis: int
    meanings: Sequence[Hashable]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spec(abc.ABC):
    """All that builds a network and prepares its input. It says nothing about training."""

    TASK: ClassVar[str | None] = None
    """Set where `load` should refuse the runs of other tasks by name."""

    @abc.abstractmethod
    def build(self, backbone: Any, rngs: nnx.Rngs) -> Any:
        """Builds the network around a backbone, or around None if it takes none."""

    @abc.abstractmethod
    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> Any:
        """Wraps the network as an `inference.Predictor`, with the thresholds among `metrics`."""

    def class_axes(self) -> dict[str, ClassAxis]:
        """Gives the variables that depend on the classes, for `--init` to keep by name."""
        return {}

    def build_backbone(self, own: Any, weights: Path | None, rngs: nnx.Rngs) -> Any:
        if own is not None:
            raise UserError("this network takes no backbone of your own")

    def build_model(
        self, *, backbone: Any = None, weights: Path | None = None, seed: int = 0
    ) -> Any:
        """Builds the network with new weights, but for the backbone's in the file `weights`."""
        rngs = nnx.Rngs(seed)
        return self.build(self.build_backbone(backbone, weights, rngs), rngs)

    def open(self, run: Run, model: nnx.Module) -> Any:
        """Makes the predictor of a restored network."""
        models.freeze(model)
        return self.predictor(model, best_figures(run))

    @classmethod
    def load(
        cls, run: str | os.PathLike, *, backbone: Any = None, model: nnx.Module | None = None
    ) -> Any:
        """Gives a run's predictor, with its best weights. See `jaxvision.load`."""
        opened = Run.open(run, cls.TASK)
        spec = opened.read("network", cls)
        if model is None and opened.own_model:
            raise UserError(
                f"{opened.folder}: this run trained a network of its author's own, and a run holds "
                "no code; open it in Python with jaxvision.load(RUN, model=that_network)"
            )
        with blank(True):
            model = spec.build_model(backbone=backbone) if model is None else nnx.clone(model)
        predictor = spec.open(opened, restore_whole(opened, model))
        predictor.run = opened
        return predictor


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackboneSpec(Spec):
    """The spec of a network that puts a head on a backbone's features."""

    backbone: str
    """A row of `config.backbones.BACKBONES`, or "own" for a module that the user gives."""
    stages: int = 4

    def build_backbone(self, own: Any, weights: Path | None, rngs: nnx.Rngs) -> Any:
        if self.backbone == OWN_BACKBONE:
            if own is None:
                raise UserError(
                    "this run has a backbone of its author's own, and a run holds no code; give "
                    "that module in Python, as in jaxvision.load(RUN, backbone=that_module)"
                )
            if (stages := len(getattr(own, "channels", ()))) != self.stages:
                raise UserError(
                    f"this run's backbone has {self.stages} stages in its `channels`, and the one "
                    f"given has {stages}; a new network needs a new run"
                )
            return nnx.clone(own)
        if own is not None:
            raise UserError(f"this run has the backbone {self.backbone}, and not one of your own")
        return models.Backbone(self.backbone, stages=self.stages, weights=weights, rngs=rngs)
