"""The commands that need labels but no model."""

import dataclasses
from pathlib import Path
from typing import Annotated

import tyro

from jaxvision.cli.command import Command, Flag
from jaxvision.cli.output import print_report
from jaxvision.console import say


@dataclasses.dataclass(frozen=True)
class Inspect(Command):
    """Count a data set's images and its boxes or people, and list its problems."""

    source: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="SOURCE")]
    """A folder, an annotation file, a folder or zip of people, "tfds:NAME" or "synthetic"."""
    out: Path | None = None
    """An image file for a contact sheet of labelled images."""
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        from jaxvision.inspection import inspect_source

        print_report(inspect_source(self.source, self.out), as_json=self.json)
        if self.out is None and not self.json:
            say("\nAdd --out sheet.png for a contact sheet.")


@dataclasses.dataclass(frozen=True)
class Score(Command):
    """Score detections that were made elsewhere."""

    truth: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="TRUTH")]
    """The labels, in any format that training reads."""
    results: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="RESULTS")]
    """A COCO results JSON file."""
    split: str | None = None
    """By default test, or val if there is no test split."""
    out: Path | None = None
    """An image file for the precision-recall curves."""
    json: Flag = False
    """Print one JSON document."""

    def run(self) -> None:
        from jaxvision.detection.scoring import score_results

        print_report(
            score_results(self.truth, self.results, self.split, self.out), as_json=self.json
        )
