"""The command that prints a shell's completion script."""

import contextlib
import dataclasses
from typing import Annotated, Literal

import tyro

from jaxvision.cli.command import Command

# tyro offers files only for a Path, and our runs, data and pictures are text.
_BASH_FILES = """
_jaxvision() {
  _tyro_jaxvision
  local word offered=("${COMPREPLY[@]}")
  COMPREPLY=()
  for word in "${offered[@]}"; do
    if [[ -n $word && ( $word != -* || $2 == -* ) ]]; then COMPREPLY+=("$word"); fi
  done
}
complete -o default -o filenames -F _jaxvision jaxvision
"""


@dataclasses.dataclass(frozen=True)
class Completion(Command):
    """Print a script that completes commands and options with the Tab key."""

    shell: Annotated[Literal["bash", "zsh", "fish"], tyro.conf.Positional]
    """For bash, add this line to ~/.bashrc: eval "$(jaxvision completion bash)" """

    def run(self) -> None:
        from jaxvision.cli.app import parse  # That module lists this command.

        with contextlib.suppress(SystemExit):
            parse(["--tyro-write-completion", self.shell, "-"])
        if self.shell == "bash":
            print(_BASH_FILES)
