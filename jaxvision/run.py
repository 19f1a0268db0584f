"""A run folder's `config.json`: what was asked for, what was derived, and whether it finished."""

import dataclasses
import hashlib
import importlib
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import msgspec

from jaxvision.config.pretrained import PRETRAINED, cache_folder
from jaxvision.config.training import DEFAULT_SECONDS, LAUNCH_FIELDS, TrainConfig
from jaxvision.errors import UserError
from jaxvision.migration import upgrade_config


class Clock:
    """The wall time that a command has used."""

    def __init__(self) -> None:
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @contextmanager
    def paused(self, when: bool = True) -> Iterator[None]:
        """Stops the clock, for a first download, which does not count toward `--seconds`."""
        before = time.monotonic()
        yield
        if when:
            self._started += time.monotonic() - before


FORMAT_VERSION = 2

_FILE = "config.json"

_RUNS = ("init", "align")
"""The settings that name a run."""

_DATA_PLACES = ("data", "images", "backgrounds")

_LIBRARIES = ("jaxvision", "jax", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


class _Version(msgspec.Struct):
    format_version: int


def require_known_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{path}: format version {version} is newer than {newest}, "
            "which this jaxvision reads; upgrade jaxvision"
        )


def write_whole(path: Path, content: bytes) -> None:
    """Replaces the file in one move, so that a kill leaves the old one or the new."""
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_json(path: Path, document: Any) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def as_json(value: Any) -> Any:
    """Converts dataclasses, tuples and paths to the values that reading them from JSON gives."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=os.path.realpath))


def _as_utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def names_pretrained(given: object) -> bool:
    """Whether this is a pretrained model's name. A folder that holds a run wins over a name."""
    is_name = isinstance(given, str | Path) and str(given) in PRETRAINED
    return is_name and not Path(str(given), _FILE).is_file()


def _converted_folder(name: str) -> Path:
    """Gives the place in the cache of a pretrained model, as this version would convert it."""
    row = PRETRAINED[name]
    converter = Path(__file__).parents[1] / f"{row.module.replace('.', '/')}.py"
    included = [_converted_folder(other).name for _, other in row.includes]
    origin = repr([row.weights, included, metadata.version("jaxvision")]).encode()
    digest = hashlib.sha256(origin + (converter.read_bytes() if converter.is_file() else b""))
    return cache_folder() / "models" / f"{name}-{digest.hexdigest()[:12]}"


def _settings_of(config: TrainConfig) -> dict[str, Any]:
    """Gives the config as JSON values, with full paths, so that it resumes from any folder."""
    settings = {k: v for k, v in dataclasses.asdict(config).items() if k not in LAUNCH_FIELDS}
    settings |= {k: str(v) for k, v in settings.items() if k in _RUNS and names_pretrained(v)}
    if config.data not in (None, "synthetic") and not config.may_download_data:
        settings["data"] = Path(str(config.data)).expanduser()
    try:
        return as_json(settings)
    except UnicodeEncodeError as error:
        raise UserError(f"{error.object}: a run cannot store a name that is not UTF-8") from None


@dataclasses.dataclass(frozen=True)
class End:
    steps: int
    seconds: float | None
    epochs: int | None


@dataclasses.dataclass(kw_only=True)
class Run:
    """A run folder's config. It can stand wherever the folder's path does."""

    folder: Path
    task: str
    settings: dict[str, Any]
    """The user's config."""
    network: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The task's `training.Spec`: what builds the network and prepares its input."""
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The derived training settings, such as the batch size. An imported run has none."""
    extras: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What else a task needs to remember."""
    from_config: bool = True
    """Whether the settings alone made the run, and not a recipe that a program may have changed."""
    own_model: bool = False
    """Whether the network is another than `network` builds."""
    data_fingerprint: str | None = None
    steps: int | None = None
    finished: bool = False
    earlier_ends: list[End] = dataclasses.field(default_factory=list)
    """Where the run had finished, each time before it was trained further."""
    command: str = ""
    versions: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.read_only = False
        """True of a pretrained model, and in all but the first of a run's processes."""
        self.pretrained: str | None = None
        """The name, if this is a pretrained model."""
        self.reports: Path | None = None
        """Where an evaluation writes, if not into the run."""
        self._last_seen = self._stored()

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    def _stored(self) -> bytes | None:
        path = self.folder / _FILE
        return path.read_bytes() if path.is_file() else None

    @classmethod
    def open(cls, folder: str | os.PathLike, task: str | None = None) -> "Run":
        """Reads a run of any format version so far, or a pretrained model by its name.

        With `task`, it refuses a run of another.
        """
        if isinstance(folder, Run):
            run = folder
        else:
            run = cls.named(str(folder)) if names_pretrained(folder) else cls._read(Path(folder))
        if task not in (None, run.task):
            raise UserError(f"{run.name}: this is a {run.task} run, and not one of `train {task}`")
        return run

    @classmethod
    def named(cls, name: str) -> "Run":
        """Opens a pretrained model as a read-only run. The first call fetches and converts it."""
        if not ((folder := _converted_folder(name)) / _FILE).is_file():
            # By name, as tasks are imported: converting needs JAX and the layers above this one.
            importlib.import_module("jaxvision.exchange.importing").import_pretrained(name, folder)
        run = cls._read(folder)
        run.read_only, run.pretrained = True, name
        return run

    @property
    def name(self) -> str:
        """What the user calls it: its folder, or the pretrained model's name."""
        return self.pretrained or str(self.folder)

    @classmethod
    def _read(cls, folder: Path) -> "Run":
        if not (path := folder / _FILE).is_file():
            is_word = not folder.exists() and len(folder.parts) == 1
            hint = "; `jaxvision models` lists the pretrained models" * is_word
            raise UserError(f"{folder}: not a run folder: it has no {_FILE}{hint}")
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=dict)
            version = msgspec.convert(stored, _Version).format_version
            require_known_format(path, version, FORMAT_VERSION)
            stored = upgrade_config(stored) if version == 1 else stored
            return msgspec.convert(stored | {"folder": folder}, cls)
        except (msgspec.DecodeError, KeyError, TypeError) as error:
            raise UserError(f"{path}: not a run's config: {error}") from None

    @classmethod
    def holding(cls, folder: str | os.PathLike) -> "Run | None":
        """Opens the folder's run, if it has a config. One that `training.fit` wrote has none."""
        return cls.open(folder) if Path(folder, _FILE).is_file() else None

    @classmethod
    def for_training(cls, config: TrainConfig) -> "Run":
        """Opens the run in `config.out` if its settings match, or a new one. Writes nothing."""
        folder, task, settings = Path(config.out), config.TASK, _settings_of(config)
        if (folder / _FILE).exists():
            run = cls.open(folder)
            run._allow_longer(config)
            if run.data_fingerprint and not run.finished:  # Moved data is known by its content.
                run.settings |= {
                    k: settings[k] for k in _DATA_PLACES if run.settings.get(k) and settings.get(k)
                }
            if settings.get("backbone") is None:  # The run keeps its own, whatever the default is.
                settings.pop("backbone", None)
            run._refuse_changes({"task": run.task} | run.settings, {"task": task} | settings)
            return run
        return cls.new(folder, task, settings)

    @classmethod
    def new(cls, folder: Path, task: str, settings: dict[str, Any] | None = None) -> "Run":
        """Makes a run for an empty folder, and writes nothing. An imported one has no settings."""
        if _as_utf8(str(folder.absolute())) != str(folder.absolute()):
            raise UserError(f"{folder.absolute()}: a run's path must be UTF-8")
        if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
            what = "already holds a run" if (folder / _FILE).exists() else "is not a run folder"
            raise UserError(f"{folder}: exists and {what}; choose another --out")
        return cls(
            folder=folder,
            task=task,
            settings=settings or {"data": None},
            command=_as_utf8(shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])),
            versions={name: metadata.version(name) for name in _LIBRARIES},
        )

    def _allow_longer(self, config: TrainConfig) -> None:
        """Reopens a finished run if the config has more of the epochs or seconds that it had."""
        if not (self.finished and self.steps):
            return
        epochs = self.settings.get("epochs")
        seconds = None if epochs else self.settings.get("seconds") or DEFAULT_SECONDS
        if ((config.epochs if epochs else config.time_allowed) or 0) > (epochs or seconds or 0):
            self.earlier_ends.append(End(self.steps, seconds, epochs))
            self.settings |= {"epochs": config.epochs, "seconds": config.seconds}
            self.finished, self.steps = False, None

    def as_first_planned[Config: TrainConfig](self, config: Config) -> Config:
        """Gives the config with the run's first length, on which its choice of images may hang."""
        if not self.earlier_ends:
            return config
        first = self.earlier_ends[0]
        return dataclasses.replace(config, seconds=first.seconds, epochs=first.epochs)

    def _refuse_changes(self, stored: dict, wanted: dict, what: str = "other settings") -> None:
        changes = [
            f"{name} was {stored[name]}, now {value}"
            for name, value in wanted.items()
            if name in stored and stored[name] != value
        ]
        if changes:
            raise UserError(
                f"{self.folder / _FILE}: this run has {what} ({'; '.join(changes)}); "
                "choose another --out"
            )

    def use_network(self, spec: Any, training: Any = None) -> None:
        """Notes the spec and the training settings, and refuses to resume with another network."""
        self._refuse_changes(self.network, as_json(spec), "another network")
        if not self.network:
            self.network, self.training = as_json(spec), as_json(training) or {}

    def read[Part](self, part: Literal["network", "training"], kind: type[Part]) -> Part:
        """Gives the stored spec or training settings as the task's dataclass."""
        try:
            return msgspec.convert(getattr(self, part), kind)
        except msgspec.ValidationError as error:
            raise UserError(f"{self.folder / _FILE}: damaged {part}: {error}") from None

    def use_data(self, fingerprint: str | None) -> None:
        """Notes which data the run trains on, and refuses to resume it on other data."""
        if self.data_fingerprint not in (None, fingerprint):
            raise UserError(
                f"{self.settings['data'] or 'the given data'}: the data has changed since "
                f"{self.folder} began; choose another --out"
            )
        self.data_fingerprint = fingerprint

    def source(self, given: Any) -> Any:
        """Gives the data that the user named or passed, or else the run's own."""
        if (source := self.settings["data"] if given is None else given) is None:
            raise UserError(
                f"{self.name}: a run that was imported or trained on arrays has no data of its "
                "own; give --data"
            )
        return os.fspath(source) if isinstance(source, os.PathLike) else source

    def is_own_data(self, source: Any) -> bool:
        if not isinstance(source, str):
            return source is None
        return self.settings["data"] in (source, os.path.realpath(source))

    def evaluation_folder(self, source: Any, split: str) -> Path | None:
        """Makes the folder for what an evaluation writes. None if the run is read-only."""
        if self.reports:
            self.reports.mkdir(parents=True, exist_ok=True)
            return self.reports
        if self.read_only or not os.access(self.folder, os.W_OK):
            return None
        other = Path(source).resolve().stem if isinstance(source, str) else "given"
        name = split if self.is_own_data(source) else f"{other}-{split}"
        folder = self.folder / "evaluation" / "".join(c if c.isalnum() else "-" for c in name)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def finished_message(self) -> str:
        """Gives the message for a command that finds nothing left to do."""
        option = "--epochs" if self.settings.get("epochs") else "--seconds"
        further = f" A larger {option} trains it further." * bool(self.steps)
        return f"{self.folder} has already finished its {self.steps} steps.{further}"

    def save(self) -> None:
        if self.read_only:
            return
        if self._stored() != self._last_seen:
            raise UserError(f"{self.folder}: another process has used this folder meanwhile")
        stored = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        del stored["folder"]
        write_json(self.folder / _FILE, stored)
        self._last_seen = self._stored()
