"""What a command is."""

import abc
import dataclasses
from typing import Annotated

import tyro

Flag = tyro.conf.FlagCreatePairsOff[bool]
_RUN_HELP = "A run folder, or a name from `jaxvision models`."
RunFolder = Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="RUN", help=_RUN_HELP)]
_TILE_HELP = (
    "Detect on tiles of this many pixels, or with 0 on whole images. By default as trained."
)
Tile = Annotated[int | None, tyro.conf.arg(metavar="PIXELS", help=_TILE_HELP)]


@dataclasses.dataclass(frozen=True)
class Command(abc.ABC):
    """Its fields are the arguments, and their docs the help. It imports JAX only in `run`."""

    @abc.abstractmethod
    def run(self) -> None: ...
