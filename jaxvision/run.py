"""A run folder's `config.json`: what was asked for, what was derived, and whether it finished."""

import dataclasses
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from jaxvision.config.training import LAUNCH_FIELDS, TrainConfig
from jaxvision.errors import UserError


class Clock:
    def __init__(self) -> None:
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @contextmanager
    def paused(self, when: bool = True) -> Iterator[None]:
        """For a first download, which does not count toward `--seconds`."""
        before = time.monotonic()
        yield
        if when:
            self._started += time.monotonic() - before


FORMAT_VERSION = 1

_FILE = "config.json"

_LIBRARIES = ("jaxvision", "jax", "flax", "optax", "orbax-checkpoint", "grain", "numpy")

Plan = TypeVar("Plan")

Config = TypeVar("Config", bound=TrainConfig)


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


def _as_utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _settings_of(config: TrainConfig) -> dict[str, Any]:
    """The config as JSON values, with full paths, so that any working directory can resume it."""
    settings = {k: v for k, v in dataclasses.asdict(config).items() if k not in LAUNCH_FIELDS}
    if config.data != "synthetic" and not config.data.startswith("tfds:"):
        settings["data"] = Path(config.data).expanduser()
    try:
        return msgspec.json.decode(msgspec.json.encode(settings, enc_hook=os.path.realpath))
    except UnicodeEncodeError as error:
        raise UserError(f"{error.object}: a run cannot store a name that is not UTF-8") from None


@dataclasses.dataclass(kw_only=True)
class Run:
    folder: Path
    task: str
    settings: dict[str, Any]
    """The user's config."""
    plan: dict[str, Any] = dataclasses.field(default_factory=dict)
    """All that the task derived, such as classes, sizes and anchors. A resume reuses it."""
    data_fingerprint: str | None = None
    steps: int | None = None
    finished: bool = False
    command: str = ""
    versions: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.read_only = False
        """True in all but the first of a run's processes, where `save` does nothing."""
        self.settled: Any = None
        """The plan that `settle_plan` gave."""
        self._last_seen = self._stored()

    def _stored(self) -> bytes | None:
        path = self.folder / _FILE
        return path.read_bytes() if path.is_file() else None

    @classmethod
    def open(cls, folder: str | os.PathLike) -> "Run":
        path = Path(folder) / _FILE
        if not path.is_file():
            raise UserError(f"{folder}: not a run folder: it has no {_FILE}")
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=dict)
            version = msgspec.convert(stored, _Version).format_version
            require_known_format(path, version, FORMAT_VERSION)
            return msgspec.convert(stored | {"folder": Path(folder)}, cls)
        except msgspec.DecodeError as error:
            raise UserError(f"{path}: not a run's config: {error}") from None

    @classmethod
    def for_training(cls, task: str, config: TrainConfig) -> "Run":
        """The run in `config.out` if it has the same settings, or a new one. Writes nothing."""
        folder, settings = Path(config.out), _settings_of(config)
        if (folder / _FILE).exists():
            run = cls.open(folder)
            run._refuse_changes({"task": task} | settings)
            return run
        return cls.new(folder, task, settings)

    @classmethod
    def new(cls, folder: Path, task: str, settings: dict[str, Any] | None = None) -> "Run":
        """A run for a folder that is empty. An imported one has no settings. Writes nothing."""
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

    def _refuse_changes(self, wanted: dict[str, Any]) -> None:
        stored = {"task": self.task} | self.settings
        changes = [
            f"{name} was {stored[name]}, now {value}"
            for name, value in wanted.items()
            if name in stored and stored[name] != value
        ]
        if changes:
            raise UserError(
                f"{self.folder / _FILE}: this run has other settings ({'; '.join(changes)}); "
                "choose another --out"
            )

    def use_data(self, fingerprint: str) -> None:
        """Notes which data the run trains on, and refuses to resume it on other data."""
        if self.data_fingerprint not in (None, fingerprint):
            raise UserError(
                f"{self.settings['data']}: the data has changed since {self.folder} began; "
                "choose another --out"
            )
        self.data_fingerprint = fingerprint

    def source(self, given: str | os.PathLike | None) -> str:
        """The data that the user gave, or else the run's own."""
        if not (source := given or self.settings["data"]):
            raise UserError(f"{self.folder}: an imported run has no data of its own; give --data")
        return os.fspath(source)

    def is_own_data(self, source: str | None) -> bool:
        return source is None or self.settings["data"] in (source, os.path.realpath(source))

    def evaluation_folder(self, source: str | None, split: str) -> Path | None:
        """Makes the folder for what an evaluation writes. None if the run is read-only."""
        if not os.access(self.folder, os.W_OK):
            return None
        name = split if self.is_own_data(source) else f"{Path(source or '').resolve().stem}-{split}"
        folder = self.folder / "evaluation" / "".join(c if c.isalnum() else "-" for c in name)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def read_plan(self, kind: type[Plan]) -> Plan:
        try:
            return msgspec.convert(self.plan, kind)
        except msgspec.ValidationError as error:
            raise UserError(f"{self.folder / _FILE}: damaged plan: {error}") from None

    def settle_plan(
        self, config: Config, kind: type[Plan], derive: Callable[[Config], Plan]
    ) -> Plan:
        """The stored plan, or else a new one, in which `--init` decides `kind.NETWORK`'s fields."""
        if not self.plan:
            kept = self._network_of(config.init, kind, config) if config.init else {}
            settings = {name: kept[name] for name in kept.keys() & self.settings.keys()}
            plan: Any = derive(dataclasses.replace(config, **settings))
            self.set_plan(dataclasses.replace(plan, **kept))
        self.settled = self.read_plan(kind)
        return self.settled

    def _network_of(self, folder: Path, kind: Any, config: TrainConfig) -> dict[str, Any]:
        earlier = Run.open(folder)
        if earlier.task != self.task:
            raise UserError(f"{folder}: --init needs a {self.task} run, not a {earlier.task} one")
        plan = earlier.read_plan(kind)
        chosen = [
            f.name for f in dataclasses.fields(config) if getattr(config, f.name) != f.default
        ]
        for name in kind.NETWORK:
            if name in chosen and self.settings[name] != earlier.plan[name]:
                option, value = name.replace("_", "-"), earlier.plan[name]
                raise UserError(f"{folder}: --init keeps its --{option} {value}; leave that out")
        return {name: getattr(plan, name) for name in kind.NETWORK}

    def set_plan(self, plan: Any) -> None:
        self.plan = msgspec.json.decode(msgspec.json.encode(plan))

    def save(self) -> None:
        if self.read_only:
            return
        if self._stored() != self._last_seen:
            raise UserError(f"{self.folder}: another process has used this folder meanwhile")
        stored = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        del stored["folder"]
        write_json(self.folder / _FILE, stored)
        self._last_seen = self._stored()
