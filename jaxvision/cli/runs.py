"""The commands that use, import or export a run."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from jaxvision import tasks
from jaxvision.cli.command import Command, Flag, RunFolder, Tile
from jaxvision.cli.output import (
    print_comparison,
    print_evaluation,
    print_json_list,
    print_predictions,
    print_report,
    raise_failures,
    with_counts,
    without_failures,
)
from jaxvision.config.detection import PredictConfig, ResultsConfig
from jaxvision.config.pretrained import PRETRAINED
from jaxvision.config.training import require
from jaxvision.console import say
from jaxvision.errors import UserError
from jaxvision.run import Run, names_pretrained


@dataclasses.dataclass(frozen=True)
class Evaluate(Command):
    """Score a run's best checkpoint."""

    folder: RunFolder
    data: str | None = None
    """The data to score on. By default, the run's own."""
    split: str | None = None
    """By default test, or val if there is no test split."""
    image_size: int | None = None
    """For DETR, the long side that images are scaled to. Less is faster, and finds less."""
    tile: Tile = None
    out: Path | None = None
    """A folder for the report. By default it goes into the run; a pretrained model writes none."""
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        run = Run.open(self.folder)
        run.reports = self.out
        source = run.source(self.data)
        predictor = tasks.load(run, image_size=self.image_size, tile=self.tile)
        print_evaluation(tasks.evaluate(predictor, source, self.split), as_json=self.json)


@dataclasses.dataclass(frozen=True)
class Compare(Command):
    """Score runs on the same data, and say which differences are within noise."""

    folders: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="RUN...")]
    """Two or more run folders, or names from `jaxvision models`."""
    data: str | None = None
    """The data to score on. By default, the runs' own."""
    split: str | None = None
    """By default test, or val if there is no test split."""
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        rows = tasks.compare([*map(Run.open, self.folders)], self.data, self.split)
        (print_json_list if self.json else print_comparison)(rows)


@dataclasses.dataclass(frozen=True)
class Predict(Command):
    """Apply a run to images or videos."""

    folder: RunFolder
    images: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="INPUT...")]
    """Images, folders of images, videos, or "synthetic" for a few generated images."""
    out: Path | None = None
    """A folder for the images and videos with the results drawn on them."""
    labels: Path | None = None
    """A new folder for the detections as a data set, to correct or to train on."""
    label_format: Literal["coco", "yolo"] = "coco"
    """The format of --labels."""
    image_size: int | None = None
    """For DETR, the long side that images are scaled to. Less is faster, and finds less."""
    tile: Tile = None
    config: Annotated[ResultsConfig, tyro.conf.arg(name="")] = ResultsConfig()  # noqa: RUF009
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        self.config.check()
        failures: list[UserError] = []
        results = self._results(Run.open(self.folder), failures)
        if self.json:
            print_json_list(with_counts(results, say))
        else:
            print_predictions(with_counts(results, print))
        raise_failures(failures)

    def _results(self, run: Run, failures: list[UserError]) -> Iterator[dict[str, Any]]:
        from jaxvision.cli.samples import with_samples
        from jaxvision.data.io.outputs import list_images, output_paths

        images = list_images(with_samples(self.images, run))
        outputs = output_paths(images, self.out) if self.out else None
        predictor = tasks.load(run, image_size=self.image_size, tile=self.tile)
        if not hasattr(predictor, "classes"):
            self.config.refuse_box_options()
        reports = tasks.module_of(run).predict(predictor, images, outputs, self.config)
        results = without_failures(reports, failures)
        if not self.labels:
            return results
        from jaxvision.exchange.labels import check_labelling, writing_labels

        check_labelling(predictor, images, self.labels)
        return writing_labels(results, predictor.classes, self.labels, self.label_format)


@dataclasses.dataclass(frozen=True)
class Models(Command):
    """List the pretrained models, whose names go wherever a run does."""

    download: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME...")] = ()
    """Fetch these now, and not at their first use."""
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        for name in self.download:
            require(name in PRETRAINED, "download", f"among {', '.join(PRETRAINED)}", name)
            say(f"{name} is ready, in {Run.named(name).folder}")
        columns = ("task", "licence", "megabytes", "about")
        rows = {name: {c: getattr(row, c) for c in columns} for name, row in PRETRAINED.items()}
        if self.json:
            print_json_list({"name": name, **row} for name, row in rows.items())
        else:
            print_report({"name": rows}, as_json=False)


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
    """How many images the model takes at a time."""
    picture_size: Annotated[tuple[int, int], tyro.conf.arg(metavar="HEIGHT WIDTH")] = (480, 640)
    """The size of your images. It matters where the network's input follows it, as in style."""
    image_size: int | None = None
    """For DETR, the long side that images are scaled to. Less is faster, and finds less."""
    config: Annotated[PredictConfig, tyro.conf.arg(name="")] = PredictConfig()  # noqa: RUF009

    def run(self) -> None:
        self.config.check()
        if not self.out and names_pretrained(self.folder):
            raise UserError(f"{self.folder} is a pretrained model, with no folder; give --out FILE")
        out = self.out or Path(self.folder, "export", f"model.{self.format or 'stablehlo'}")
        if self.format and out.suffix.lower() != f".{self.format}":
            raise UserError(f"{out}: with --format {self.format}, this must end in .{self.format}")
        from jaxvision.exchange import export

        size, options = self.picture_size, self.config.chosen()
        predictor = tasks.load(self.folder, image_size=self.image_size)
        export(predictor, out, batch_size=self.batch_size, picture_size=size, **options)
        say(f"Wrote {out}, and how to use it to {out}.json")
