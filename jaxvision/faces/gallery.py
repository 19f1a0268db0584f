"""The enrolled people: one SQLite file of names and embeddings."""

import os
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from jaxvision.errors import UserError
from jaxvision.run import require_known_format

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"jxvG")
_WAIT_SECONDS = 60
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE model (fingerprint TEXT NOT NULL)",
    "CREATE TABLE faces (id INTEGER PRIMARY KEY, name TEXT NOT NULL, embedding BLOB NOT NULL)",
    "CREATE INDEX faces_by_name ON faces (name)",
)


class NobodyEnrolledError(UserError):
    """The gallery is empty, or not made yet."""


class Enrolled(NamedTuple):
    """A row for each photograph."""

    names: list[str]
    embeddings: np.ndarray

    def nearest(self, embedding: np.ndarray) -> tuple[str, float]:
        """The name and squared distance of the nearest row. Of equals, the first enrolled."""
        index = (self.embeddings @ embedding).argmax()
        return self.names[index], float(np.square(self.embeddings[index] - embedding).sum())


def checked_name(name: str) -> str:
    """One spelling for accents however they were typed, and nothing that could steer a terminal."""
    if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise UserError(f"{name!r} cannot be a name: it is blank or has control characters")
    return unicodedata.normalize("NFC", name)


class Gallery:
    """Unit-length embeddings by name. The first `add` makes the file.

    `fingerprint` stands for the weights that make the embeddings. A gallery of other weights is
    refused. Listing and removing need none, so that people can be erased after a run is gone.
    Several threads may share one.
    """

    def __init__(self, path: str | os.PathLike, fingerprint: str | None = None) -> None:
        self.path, self._fingerprint = Path(path), fingerprint
        self._database: sqlite3.Connection | None = None
        self._cached: tuple[int, Enrolled] | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = self._cached = None

    def add(self, name: str | list[str], embeddings: np.ndarray) -> None:
        """Stores embeddings `[photographs, size]` under one name or one each: all, or none."""
        names = map(checked_name, [name] * len(embeddings) if isinstance(name, str) else name)
        rows = list(zip(names, map(np.ndarray.tobytes, embeddings.astype("<f4")), strict=True))
        if self._fingerprint is None or not _are_unit_rows(embeddings):
            raise UserError(f"{self.path}: adding takes a fingerprint and rows of unit length")
        self._make_private_file()
        with self._transaction(write=True, create=True) as database:
            database.executemany("INSERT INTO faces (name, embedding) VALUES (?, ?)", rows)

    def remove(self, name: str) -> int:
        """Overwrites a person's name and embeddings in the file. Returns how many there were."""
        with self._transaction(write=True) as database:
            deleted = database.execute("DELETE FROM faces WHERE name = ?", [checked_name(name)])
        if not deleted.rowcount:
            raise self._unknown(name)
        with self._lock, self._reporting():
            # Pages keep stale copies of rows that once moved within them; a rebuilt file has none.
            database.execute("VACUUM")
        return deleted.rowcount

    def people(self) -> dict[str, int]:
        """How many photographs each person has."""
        with self._transaction() as database:
            return dict(database.execute("SELECT name, count(*) FROM faces GROUP BY 1 ORDER BY 1"))

    def person(self, name: str) -> Enrolled:
        with self._transaction() as database:
            query = "SELECT name, embedding FROM faces WHERE name = ? ORDER BY id"
            rows = database.execute(query, [checked_name(name)]).fetchall()
        if not rows:
            raise self._unknown(name)
        return self._decode(rows)

    def everyone(self) -> Enrolled:
        """All rows, kept in memory until this or another process changes the file."""
        with self._transaction() as database:
            (version,) = database.execute("PRAGMA data_version").fetchone()
            if not self._cached or self._cached[0] != version:
                rows = database.execute("SELECT name, embedding FROM faces ORDER BY id").fetchall()
                if not rows:
                    raise self._empty()
                self._cached = version, self._decode(rows)
            return self._cached[1]

    def _decode(self, rows: list[tuple[str, bytes]]) -> Enrolled:
        names, blobs = zip(*rows, strict=True)
        sizes = {len(blob) if isinstance(blob, bytes) else 1 for blob in blobs}
        if len(sizes) == 1 and sizes.pop() % 4 == 0:
            embeddings = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), -1)
            if _are_unit_rows(embeddings):
                return Enrolled(list(names), embeddings)
        raise UserError(f"{self.path}: the gallery is damaged: an embedding is not a unit vector")

    def _unknown(self, name: str) -> UserError:
        if not self.people():
            return self._empty()
        return UserError(f"{self.path}: nobody called {name!r} is enrolled")

    def _empty(self) -> UserError:
        return NobodyEnrolledError(f"{self.path}: the gallery is empty; enrol someone first")

    def _make_private_file(self) -> None:
        """SQLite would let everyone read a new file. Its journal copies the mode set here."""
        try:
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            elif self.path.is_file() and self.path.stat().st_size == 0:
                self.path.chmod(0o600)
        except OSError as error:
            raise UserError(f"{self.path}: cannot make the gallery: {error.strerror}") from None

    def _connect(self) -> sqlite3.Connection:
        if not self.path.is_file():
            raise NobodyEnrolledError(
                f"{self.path}: no such gallery file; enrolling someone makes one"
            )
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        database = sqlite3.connect(
            address, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        database.execute("PRAGMA secure_delete = ON")
        database.execute("PRAGMA temp_store = MEMORY")
        return database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise  # A fault of the program, which says nothing about the file.
        except sqlite3.OperationalError as error:
            raise UserError(f"{self.path}: cannot use the gallery: {error}") from None
        except sqlite3.DatabaseError as error:
            raise UserError(f"{self.path}: damaged, or not a gallery: {error}") from None

    @contextmanager
    def _transaction(
        self, *, write: bool = False, create: bool = False
    ) -> Iterator[sqlite3.Connection]:
        with self._lock, self._reporting():
            database = self._database = self._database or self._connect()
            self._cached = None if write else self._cached
            with database:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    if not create:
                        raise self._empty()
                    self._create_tables(database)
                self._check_format(database)
                yield database

    def _create_tables(self, database: sqlite3.Connection) -> None:
        for statement in _SCHEMA:
            database.execute(statement)
        database.execute("INSERT INTO model VALUES (?)", [self._fingerprint])

    def _check_format(self, database: sqlite3.Connection) -> None:
        if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise UserError(f"{self.path}: an SQLite file, but not a jaxvision gallery")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        require_known_format(self.path, version, FORMAT_VERSION)
        (stored,) = database.execute("SELECT max(fingerprint) FROM model").fetchone()
        if self._fingerprint not in (None, stored):
            raise UserError(
                f"{self.path}: made with another model (weights {stored}, not "
                f"{self._fingerprint}), whose embeddings cannot be compared with this one's; "
                "use that run, or enrol everyone in a new gallery"
            )


def _are_unit_rows(embeddings: np.ndarray) -> bool:
    if embeddings.ndim != 2:
        return False
    with np.errstate(all="ignore"):
        return bool((np.abs(np.einsum("nd,nd->n", embeddings, embeddings) - 1) < 1e-3).all())
