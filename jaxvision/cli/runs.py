"""The commands that use a trained run."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from jaxvision import tasks
from jaxvision.cli.command import Command, Flag, RunFolder
from jaxvision.cli.output import print_json_list, print_prediction, print_report, raise_failures
from jaxvision.config.prediction import PredictConfig
from jaxvision.config.run import Run
from jaxvision.errors import UserError


@dataclasses.dataclass(frozen=True)
class Evaluate(Command):
    """Score a run's best checkpoint."""

    folder: RunFolder
    data: str | None = None
    """The data to score on. By default, the run's own."""
    split: str | None = None
    """By default test, or val if there is no test split."""
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        run = Run.open(self.folder)
        source, task = run.source(self.data), tasks.module_of(run)
        figures = task.evaluate(tasks.load(run.folder), run, source, self.split)
        print_report(figures, as_json=self.json)


def _without_failures(results: Iterable[Any], failures: list[UserError]) -> Iterator[Any]:
    for result in results:
        if isinstance(result, UserError):
            failures.append(result)
        else:
            yield result


@dataclasses.dataclass(frozen=True)
class Predict(Command):
    """Apply a run to pictures or videos."""

    folder: RunFolder
    images: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="INPUT...")]
    """Pictures, folders of pictures, videos, or "synthetic" for a few generated pictures."""
    out: Path | None = None
    """A folder for the pictures and videos with the results drawn on them."""
    labels: Path | None = None
    """A new folder for the detections as a data set, to correct or to train on."""
    label_format: Literal["coco", "yolo"] = "coco"
    """The format of --labels."""
    config: Annotated[PredictConfig, tyro.conf.arg(name="")] = PredictConfig()  # noqa: RUF009
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        self.config.check()
        failures: list[UserError] = []
        results = self._results(Run.open(self.folder), failures)
        if self.json:
            print_json_list(results)
        else:
            for result in results:
                print_prediction(result)
        raise_failures(failures)

    def _results(self, run: Run, failures: list[UserError]) -> Iterator[dict[str, Any]]:
        from jaxvision.data.pictures import list_pictures, output_paths
        from jaxvision.data.samples import with_samples
        from jaxvision.exchange.labels import check_labelling, writing_labels

        images = list_pictures(with_samples(self.images, run), self.out)
        pictures = output_paths(images, self.out) if self.out else None
        predictor = tasks.load(run.folder)
        reports = tasks.module_of(run).predict(predictor, images, pictures, self.config)
        results = _without_failures(reports, failures)
        if not self.labels:
            return results
        check_labelling(predictor, images, self.labels)
        return writing_labels(results, predictor.classes, self.labels, self.label_format)
