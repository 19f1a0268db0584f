"""The commands that bring weights in and take models out."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import tyro

from jaxvision.cli.command import Command, RunFolder
from jaxvision.config.prediction import PredictConfig
from jaxvision.console import say
from jaxvision.errors import UserError


@dataclasses.dataclass(frozen=True)
class Import(Command):
    """Make a run from torchvision's Faster R-CNN or facenet-pytorch's weights."""

    weights: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="WEIGHTS")]
    """fasterrcnn_resnet50_fpn or InceptionResnetV1: .safetensors, or with PyTorch .pth or .pt."""
    out: Path
    """The new run folder."""
    classes: Annotated[list[str] | None, tyro.conf.arg(metavar="NAME...")] = None
    """A detector's classes in order, without the background. By default, COCO's."""

    def run(self) -> None:
        from jaxvision.exchange import import_weights

        imported = import_weights(self.weights, self.out, classes=self.classes)
        say(f"Imported {imported.model} as the {imported.task} run {self.out}.")
        if imported.task == "faces":
            say(f"Give it a threshold: jaxvision faces calibrate {self.out} --data PEOPLE")


@dataclasses.dataclass(frozen=True)
class Export(Command):
    """Write a run's model as StableHLO or ONNX, for use without jaxvision."""

    folder: RunFolder
    format: Literal["stablehlo", "onnx"] | None = None
    """By default, what --out ends in, or else stablehlo."""
    out: Path | None = None
    """A .stablehlo or .onnx file. By default, RUN/export/model.FORMAT."""
    batch_size: int = 1
    """How many pictures the model takes at a time."""
    picture_size: Annotated[tuple[int, int], tyro.conf.arg(metavar="HEIGHT WIDTH")] = (480, 640)
    """The size of your pictures. It matters where the network's input follows it, as in style."""
    config: Annotated[PredictConfig, tyro.conf.arg(name="")] = PredictConfig()  # noqa: RUF009

    def run(self) -> None:
        self.config.check()
        out = self.out or Path(self.folder, "export", f"model.{self.format or 'stablehlo'}")
        if self.format and out.suffix.lower() != f".{self.format}":
            raise UserError(f"{out}: with --format {self.format}, this must end in .{self.format}")
        from jaxvision.exchange import export

        size, options = self.picture_size, self.config.chosen()
        export(self.folder, out, batch_size=self.batch_size, picture_size=size, **options)
        say(f"Wrote {out}, and how to use it to {out}.json")
