"""What a task makes its recipe from, and the steps that are the same for every task."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from flax import nnx

from jaxvision.config.backbones import DEFAULT_BACKBONE, OWN_BACKBONE, BackboneKind, is_pretrained
from jaxvision.config.training import TrainConfig
from jaxvision.data.boxes.problems import summarize_problems
from jaxvision.data.splits import BaseSplits
from jaxvision.errors import UserError, concerning
from jaxvision.models.backbones import (
    backbone_in,
    backbone_kind,
    describe_backbone,
    pretrained_weights,
)
from jaxvision.models.layers import conv_blocks
from jaxvision.run import Clock, Run, as_json, names_pretrained
from jaxvision.training.checkpoints import inherit_weights, saved
from jaxvision.training.leakage import recorder, settle_split
from jaxvision.training.optimizers import default_optimizer
from jaxvision.training.recipe import Recipe
from jaxvision.training.spec import Spec

_FOLDED_RATE = 0.1
"""A factor on the learning rate of layers whose BatchNorm is folded into the convolution."""


def backbone_weights(config: TrainConfig, backbone: str, clock: Clock) -> Path | None:
    """Gives the file that a backbone starts from. Its download does not count on the clock."""
    if config.init or not is_pretrained(backbone):
        return None
    with clock.paused():
        return config.weights or pretrained_weights(backbone)


@dataclasses.dataclass(kw_only=True)
class Request[Config: TrainConfig]:
    """A config, the user's own parts, and the run in the config's folder. It writes nothing."""

    config: Config
    run: Run
    """The run to resume, or a new one."""
    clock: Clock = dataclasses.field(default_factory=Clock)
    data: Any = None
    backbone: Any = None
    loss: Callable | None = None
    from_config: bool = False
    """Whether the recipe goes to training unchanged, as it does in a command."""
    _splits: BaseSplits | None = None
    _record: Callable[[Path], None] | None = None

    @property
    def source_name(self) -> str:
        return self.config.data or "the given data"

    def open_data[Opened: BaseSplits](self, open_splits: Callable[[Any], Opened]) -> Opened:
        """Opens the given data, or else the config's, split as the run has it.

        A download does not count on the clock.
        """
        if self.data is None and self.config.data is None:
            raise UserError("give the data to train on: --data, or in Python `data=`")
        with self.clock.paused(self.config.may_download_data):
            splits: Any = open_splits(self.config.data if self.data is None else self.data)
        if isinstance(splits, BaseSplits):
            splits = self._splits = settle_split(self.run, self.remaining_init, splits)
            self._record = recorder(splits, self.remaining_init, open_splits)
        return splits

    @property
    def remaining_init(self) -> Run | None:
        """The run that `--init` names, unless it is gone and this run no longer needs it."""
        is_gone = self.run.network and self.config.init and not Path(self.config.init).exists()
        return None if is_gone and not names_pretrained(self.config.init) else self.init

    def _problems(self) -> str:
        problems = summarize_problems(self._splits.training_problems() if self._splits else [])
        return "".join(
            f"\n  {n['count']} x {k}, first in {n['first']}" for k, n in problems.items()
        )

    @cached_property
    def init(self) -> Run | None:
        """The run that `--init` names."""
        if not self.config.init:
            return None
        with self.clock.paused():  # A pretrained model may have to be downloaded.
            earlier = Run.open(self.config.init)
        if earlier.task != self.run.task:
            wanted = f"--init needs a {self.run.task} run, not a {earlier.task} one"
            raise UserError(f"{earlier.name}: {wanted}")
        return earlier

    def earlier[AnySpec: Spec](self, kind: type[AnySpec]) -> AnySpec | None:
        """Gives the spec of the run that `--init` names, whose network the new run keeps."""
        return self.init.read("network", kind) if self.init else None

    def choose_backbone(self, default: str = DEFAULT_BACKBONE) -> tuple[str, BackboneKind]:
        """Gives the user's own backbone, else that of `--init`, the config's, or the default.

        A config names its backbone itself, or through the file in `weights`.
        """
        if self.backbone is not None:
            if self.config.weights:
                raise UserError("a backbone of your own brings its weights; leave `weights` out")
            if self.init and (kept := self.init.network["backbone"]) != OWN_BACKBONE:
                raise UserError(f"{self.config.init}: --init keeps its backbone {kept}")
            return OWN_BACKBONE, describe_backbone(self.backbone)
        named = (
            self.init.network["backbone"] if self.init else getattr(self.config, "backbone", None)
        )
        if named == OWN_BACKBONE:
            raise UserError(
                f"{self.config.init}: it has a backbone of its own; give it as `backbone=`"
            )
        if not named and self.config.weights:
            named = backbone_in(self.config.weights)
        return (name := named or default), backbone_kind(name)

    def stages(self, kind: BackboneKind, wanted: int) -> int:
        """Gives the stages of the user's own backbone, else those of `--init`, else `wanted`."""
        if self.backbone is not None:
            return len(kind.channels)
        return self.init.network.get("stages", wanted) if self.init else wanted

    def frozen_stages(self) -> int | None:
        """Gives the number of frozen stages that the config asks for, else that of `--init`."""
        asked = getattr(self.config, "frozen_stages", None)
        return self.init.training.get("frozen_stages") if asked is None and self.init else asked

    def plan[AnySpec: Spec, Training](
        self,
        spec: type[AnySpec],
        training: type[Training],
        derive: Callable[[], tuple[AnySpec, Training]],
    ) -> tuple[AnySpec, Training]:
        """Gives the spec and the training settings that the run has stored, or derives them."""
        if not self.run.network:
            self.run.use_network(*derive())
            self._refuse_overruled_options()
        if not self.run.training:
            raise UserError(f"{self.run.folder}: holds another kind of run; choose another --out")
        return self.run.read("network", spec), self.run.read("training", training)

    def _refuse_overruled_options(self) -> None:
        """Refuses an option that had no effect, because `--init` kept its own value."""
        kept = self.init.network if self.init else {}
        for field in dataclasses.fields(self.config):
            name, asked = field.name, getattr(self.config, field.name)
            if name in kept and asked != field.default and kept[name] == self.run.network[name]:
                comparable = type(as_json(asked)) is type(kept[name])
                if comparable and as_json(asked) != kept[name]:
                    option = f"--{name.replace('_', '-')} {kept[name]}"
                    raise UserError(
                        f"{self.config.init}: --init keeps its {option}; leave that out"
                    )

    def keep_unchanged(self, name: str, value: Any, what: object) -> None:
        """Stores a value with the run, and refuses to resume with another."""
        if self.run.extras.setdefault(name, value) != value:
            raise UserError(f"{what} changed since {self.run.folder} began")

    def _first_model(self, spec: Spec, own: Callable[[], Any] | None) -> tuple[nnx.Module, str]:
        """Builds the network with its first weights, and says where they come from."""
        config, run = self.config, self.run
        resumes = self.from_config and run.from_config and bool(saved(run, "latest"))
        if own and not resumes:
            return own(), ""
        name = getattr(spec, "backbone", "")
        weights = None if resumes else backbone_weights(config, name, self.clock)
        model = spec.build_model(backbone=self.backbone, weights=weights, seed=config.seed)
        if resumes or not self.init:  # A checkpoint brings every weight.
            for prefix, layer in conv_blocks(model):
                if prefix in run.extras.get("folded", ()):
                    layer.fold()
            return model, ""
        normalised = [(prefix, x) for prefix, x in conv_blocks(model) if x.norm is not None]
        same_data = run.data_fingerprint and run.data_fingerprint == self.init.data_fingerprint
        axes = [
            {} if same_data else x.class_axes()
            for x in (spec, self.init.read("network", type(spec)))
        ]
        with concerning("--init"):
            taken, total = inherit_weights(self.init, model, *axes)
        run.extras["folded"] = [prefix for prefix, layer in normalised if layer.norm is None]
        return model, f"\n  {taken} of the {total} arrays of weights come from {config.init}"

    def recipe(
        self,
        spec: Spec,
        training: Any,
        *,
        summary: str,
        frozen: tuple[str, ...] = (),
        learning_rates: Mapping[str, float] = {},
        muon: tuple[str, ...] = (),
        first_model: Callable[[], Any] | None = None,
        **parts: Any,
    ) -> Recipe:
        """Completes a task's own parts with the network and the default optimiser.

        `first_model` gives the network where the task finds its first weights itself.
        """
        model, origin = self._first_model(spec, first_model)
        # Frozen layers get the factor too, in case the user replaces `frozen`.
        folded = {prefix[:-1]: _FOLDED_RATE for prefix in self.run.extras.get("folded", ())}
        summarized: dict[str, Any] = {
            "model": model,
            "loss_fn": parts.pop("loss_fn"),
            "optimizer": parts.pop("optimizer", None)
            or default_optimizer(training.learning_rate, muon=muon),
            "frozen": frozen,
        }
        return Recipe(
            config=self.config,
            spec=spec,
            learning_rates=folded | dict(learning_rates),
            summary=summary + origin + self._problems(),
            summarized=summarized,
            record_images=self._record,
            training=training,
            data_fingerprint=self.run.data_fingerprint,
            extras=self.run.extras,
            **summarized,
            **parts,
        )


def first_stages(count: int, backbone: str = "backbone") -> tuple[str, ...]:
    """Gives the paths of a backbone's first stages, for `Recipe.frozen`."""
    return tuple(f"{backbone}.stages.{index}" for index in range(count))
