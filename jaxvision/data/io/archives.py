"""Reading a folder and the zip archives in it alike. Nothing is ever unpacked to disk."""

import dataclasses
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxvision.console import say
from jaxvision.data.io import limits
from jaxvision.data.io.folders import as_prefix, files_below, is_clutter
from jaxvision.data.io.text import as_text, read_text
from jaxvision.errors import UserError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, UnicodeDecodeError, struct.error)


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, RuntimeError) as error:  # The last is for a password.
        raise UserError(f"{what}: cannot read the zip archive: {error}") from None


@dataclasses.dataclass(frozen=True, slots=True)
class Member:
    """A file in an archive, which reads as a `Path` does."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    def __str__(self) -> str:
        return f"{self.archive.filename}/{self.info.filename}"

    def read_bytes(self) -> bytes:
        if (size := self.info.file_size) > (limit := limits.MAX_MEMBER_BYTES):
            raise UserError(f"{self}: unpacks to {size:,} bytes; the limit is {limit:,}")
        # With any other method zipfile unpacks all there is, whatever size was stated.
        if self.info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(f"{self}: it is not packed with deflate; unpack the archive first")
        with _reading(self), self.archive.open(self.info.filename) as file:
            return file.read(size)


def text_of(file: str | Member) -> str:
    if isinstance(file, str):
        return read_text(file)
    limits.check_file_size(file, file.info.file_size)
    return as_text(file.read_bytes(), file)


type Files = dict[str, str | Member]
"""Files by their place below the root, with `/`, where an archive counts as a folder."""


def _open(path: Path) -> zipfile.ZipFile:
    with _reading(path):
        archive = zipfile.ZipFile(path)
    size, ratio = sum(info.file_size for info in archive.infolist()), limits.MAX_ARCHIVE_RATIO
    if size > max(limits.MAX_MEMBER_BYTES, ratio * path.stat().st_size):
        raise UserError(f"{path}: unpacks to {size:,} bytes; the limit is {ratio} times its size")
    return archive


def _parts_of(info: zipfile.ZipInfo) -> tuple[str, ...]:
    """Splits a member's name into its parts, sooner than `portable` would."""
    parts = info.filename.strip().replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


def _members(path: Path) -> dict[str, Member]:
    archive = _open(path)
    named = {_parts_of(info): info for info in archive.infolist() if not info.is_dir()}
    return {
        "/".join(parts): Member(archive, named[parts])
        for parts in sorted(named)
        if not any(map(is_clutter, parts))
    }


def _is_archive(path: str) -> bool:
    return path[-4:].lower() == ".zip"


def _is_unpacked(archive: Path, members: dict[str, Member], loose: list[str]) -> bool:
    """Tells whether most members lie there as files too. People unpack, and then delete a few."""
    names = {place.rpartition("/")[2] for place in members}
    namesakes = (Path(path) for path in loose if path.rpartition(os.sep)[2] in names)
    found = {(p.parent.name, p.name, p.stat().st_size) for p in namesakes if p.exists()}

    def is_there(place: str, member: Member) -> bool:
        *above, name = place.split("/")
        folders = above[-1:] or [archive.stem, archive.parent.name]
        return any((folder, name, member.info.file_size) in found for folder in folders)

    there = sum(is_there(*item) for item in members.items())
    if len(members) / 2 < there < len(members):
        say(f"{archive} is passed over: {there:,} of its {len(members):,} files are unpacked")
    return there > len(members) / 2


def list_files(root: Path) -> Files:
    """Lists the files in an archive, or in a folder and its archives that are not unpacked."""
    if not root.exists():
        raise UserError(f"{root}: no such file or folder")
    if not root.is_dir():
        if not _is_archive(root.name):
            raise UserError(f"{root}: neither a folder nor a zip archive")
        return {**_members(root)}
    paths, start = files_below(root), len(as_prefix(root))
    files: Files = {}
    for path in paths:
        place = path[start:].replace(os.sep, "/")
        if not _is_archive(path):
            files[place] = path
        elif not _is_unpacked(Path(path), members := _members(Path(path)), paths):
            files |= {f"{place[:-4]}/{inner}": member for inner, member in members.items()}
    return files
