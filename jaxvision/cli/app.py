"""The table of commands, and what all of them share: the cache and the exit status."""

import os
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from tyro.conf import DisallowNone, OmitArgPrefixes
from tyro.extras import SubcommandApp

from jaxvision import tasks
from jaxvision.cli import completion, datasets, exchange, faces, runs, style
from jaxvision.cli.command import Command
from jaxvision.config.clock import Clock
from jaxvision.console import say
from jaxvision.errors import UserError


def _app() -> SubcommandApp:
    train = SubcommandApp()
    for name, task in tasks.TASKS.items():
        train.command(name=name)(task.config)
    app = SubcommandApp()
    app.command(train, name="train", help="Train a model, or resume its run.")
    app.command(name="evaluate")(runs.Evaluate)
    app.command(name="predict")(runs.Predict)
    app.command(name="inspect")(datasets.Inspect)
    app.command(name="score")(datasets.Score)
    app.command(name="stylize")(style.Stylize)
    app.command(faces.commands(), name="faces", help="Enrol, verify and identify faces.")
    app.command(name="import")(exchange.Import)
    app.command(name="export")(exchange.Export)
    app.command(name="completion")(completion.Completion)
    return app


def parse(arguments: Sequence[str]) -> Any:
    return _app().cli(
        prog="jaxvision",
        description="Object detection, face recognition and style transfer in JAX. "
        "`jaxvision --version` prints the version.",
        args=arguments,
        config=(OmitArgPrefixes, DisallowNone),
    )


def _keep_compiled_code() -> None:
    """Turns on JAX's compilation cache, through the variables that JAX reads when imported."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(home / "jaxvision" / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _silence_ffmpeg() -> None:
    """A bad video gets our one line, and not several of OpenCV's and FFmpeg's as well."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def main(arguments: Sequence[str] | None = None) -> None:
    clock = Clock()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments == ["--version"]:
        print(f"jaxvision {metadata.version('jaxvision')}")
        return
    command = parse(arguments or ["--help"])
    _keep_compiled_code()
    _silence_ffmpeg()
    try:
        if isinstance(command, Command):
            command.run()
        else:
            tasks.train(command, clock)
    except BrokenPipeError:  # As after `| head`. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        say(f"error: {' '.join(str(error).splitlines())}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
