"""What a command is."""

import abc
import dataclasses
from typing import Annotated

import tyro

Flag = tyro.conf.FlagCreatePairsOff[bool]
_RUN_HELP = "A run folder, or a name from `jaxvision models`."
RunFolder = Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="RUN", help=_RUN_HELP)]


@dataclasses.dataclass(frozen=True)
class Command(abc.ABC):
    """Its fields are the arguments, and their docs the help. It imports JAX only in `run`."""

    @abc.abstractmethod
    def run(self) -> None: ...
