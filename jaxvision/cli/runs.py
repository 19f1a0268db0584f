"""The commands that use a trained run."""

import dataclasses
from pathlib import Path
from typing import Annotated

import tyro

from jaxvision import tasks
from jaxvision.cli.command import Command, Flag, RunFolder
from jaxvision.cli.output import print_json, print_prediction, print_report, raise_failures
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
        task = tasks.module_of(run)
        print_report(task.evaluate(task.load(run), run, self.data, self.split), as_json=self.json)


@dataclasses.dataclass(frozen=True)
class Predict(Command):
    """Apply a run to pictures."""

    folder: RunFolder
    images: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="IMAGE_OR_FOLDER...")]
    """Pictures, and folders of them."""
    out: Path | None = None
    """A folder for pictures of the results."""
    config: Annotated[PredictConfig, tyro.conf.arg(name="")] = PredictConfig()  # noqa: RUF009
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        from jaxvision.data.pictures import list_pictures, output_paths

        self.config.check()
        run, images = Run.open(self.folder), list_pictures(self.images, self.out)
        pictures = output_paths(images, self.out) if self.out else None
        task, results, failures = tasks.module_of(run), [], []
        for result in task.predict(task.load(run), images, pictures, self.config):
            if isinstance(result, UserError):
                failures.append(result)
            elif self.json:
                results.append(result)
            else:
                print_prediction(result)
        if self.json:
            print_json(results)
        raise_failures(failures)
