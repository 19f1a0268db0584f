"""The command that paints a photograph by optimising its pixels."""

import dataclasses
from pathlib import Path
from typing import Annotated

import tyro

from jaxvision.cli.command import Command
from jaxvision.config.style import RecordConfig, StylizeConfig


@dataclasses.dataclass(frozen=True)
class Stylize(Command):
    """Paint a photograph in the style of a painting."""

    content: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="CONTENT")]
    """A photograph, or a folder of them."""
    styles: Annotated[list[Path], tyro.conf.Positional, tyro.conf.arg(metavar="STYLE...")]
    """A painting, or several to blend."""
    out: Path
    """The image file to write. For a folder of photographs, a folder."""
    config: Annotated[StylizeConfig, tyro.conf.arg(name="")] = StylizeConfig()  # noqa: RUF009
    record: Annotated[RecordConfig, tyro.conf.arg(name="")] = RecordConfig()  # noqa: RUF009

    def run(self) -> None:
        from jaxvision.style.files import stylize_files

        stylize_files(self.content, self.styles, self.out, self.config, self.record)
