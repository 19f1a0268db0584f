"""The command line: the table of commands, the compilation cache and the exit status."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Annotated, Any, Literal

import tyro
from tyro.conf import DisallowNone, OmitArgPrefixes
from tyro.extras import SubcommandApp

from jaxvision import tasks
from jaxvision.cli import datasets, faces, runs, style
from jaxvision.cli.command import Command
from jaxvision.config import DetectorConfig
from jaxvision.config.pretrained import cache_folder
from jaxvision.console import say
from jaxvision.errors import OUT_OF_MEMORY, UserError, is_out_of_memory
from jaxvision.run import Clock

# tyro offers files only for a Path, and our runs, data and images are text.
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

        with contextlib.suppress(SystemExit):
            parse(["--tyro-write-completion", self.shell, "-"])
        if self.shell == "bash":
            print(_BASH_FILES)


def _app() -> SubcommandApp:
    train = SubcommandApp()
    train.command(name=DetectorConfig.TASK)(DetectorConfig)
    for name, task in tasks.TASKS.items():
        train.command(name=name)(task.config)
    app = SubcommandApp()
    app.command(train, name="train", help="Train a model, or resume its run.")
    app.command(name="evaluate")(runs.Evaluate)
    app.command(name="compare")(runs.Compare)
    app.command(name="predict")(runs.Predict)
    app.command(name="inspect")(datasets.Inspect)
    app.command(name="score")(datasets.Score)
    app.command(name="stylize")(style.Stylize)
    app.command(faces.commands(), name="faces", help="Compare, enrol, identify and group faces.")
    app.command(name="models")(runs.Models)
    app.command(name="import")(runs.Import)
    app.command(name="export")(runs.Export)
    app.command(name="completion")(Completion)
    return app


def parse(arguments: Sequence[str]) -> Any:
    return _app().cli(
        prog="jaxvision",
        description="Object detection, face recognition and style transfer in JAX. "
        "`jaxvision --version` prints the version.",
        args=arguments,
        config=(OmitArgPrefixes, DisallowNone),
    )


def _keep_compiled_code(command: Any) -> None:
    """Turns on JAX's compilation cache, through the variables that JAX reads when imported."""
    # Only the first process writes a cache. If it then loads what the other machines compile, they
    # wait for ever for its part of the tuning. So a run on several has none unless it is given one.
    if not (getattr(command, "coordinator", None) or getattr(command, "cluster", None)):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # XLA's own cache on a GPU ends the program if the folder cannot be written.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")


def _silence_ffmpeg() -> None:
    """A bad video gets our one line, and not several of OpenCV's and FFmpeg's as well."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def main(
    arguments: Sequence[str] | None = None, before_training: Callable[[], None] = lambda: None
) -> None:
    clock = Clock()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments == ["--version"]:
        print(f"jaxvision {metadata.version('jaxvision')}")
        return
    command = parse(arguments or ["--help"])
    _keep_compiled_code(command)
    _silence_ffmpeg()
    try:
        if isinstance(command, Command):
            command.run()
        else:
            before_training()
            tasks.train(command, clock)
    except BrokenPipeError:  # As after `| head`. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        say(f"error: {' '.join(str(error).splitlines())}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        say(f"error: {OUT_OF_MEMORY} ({str(error).splitlines()[0]})")
        sys.exit(2)
