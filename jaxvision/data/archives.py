"""Reading a folder and the zip archives in it alike. Nothing is ever unpacked to disk."""

import dataclasses
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from jaxvision.console import say
from jaxvision.data.files import is_clutter, portable, walk
from jaxvision.errors import UserError

MAX_MEMBER_BYTES = 512 << 20
"""Room for a 100-megapixel photograph that is not compressed at all."""


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password and for a method of compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise UserError(f"{what}: cannot read the zip archive: {error}") from None


@dataclasses.dataclass(frozen=True, slots=True)
class Member:
    """A file in an archive, which reads as a `Path` does."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    def __str__(self) -> str:
        return f"{self.archive.filename}/{self.info.filename}"

    def read_bytes(self) -> bytes:
        size = self.info.file_size
        if size > MAX_MEMBER_BYTES:
            raise UserError(f"{self}: unpacks to {size:,} bytes; the limit is {MAX_MEMBER_BYTES:,}")
        with _reading(self), self.archive.open(self.info.filename) as file:
            return file.read(size)

    def read_text(self, encoding: str) -> str:
        return io.TextIOWrapper(io.BytesIO(self.read_bytes()), encoding).read()


Files = dict[PurePosixPath, Path | Member]
"""Files by their place below the root, where an archive counts as a folder."""


def _members(path: Path) -> dict[PurePosixPath, Member]:
    with _reading(path):
        archive = zipfile.ZipFile(path)
    named = {portable(i.filename.lstrip("/")): i for i in archive.infolist() if not i.is_dir()}
    return {
        place: Member(archive, named[place])
        for place in sorted(named, key=lambda place: place.parts)
        if not any(map(is_clutter, place.parts))
    }


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _is_unpacked(archive: Path, members: dict[PurePosixPath, Member], loose: list[Path]) -> bool:
    """Whether most members lie there as files too. People unpack, and then delete a few."""
    names = {place.name for place in members}
    found = {(p.parent.name, p.name, p.stat().st_size) for p in loose if p.name in names}

    def is_there(place: PurePosixPath, member: Member) -> bool:
        folders = [place.parent.name] if place.parent.name else [archive.stem, archive.parent.name]
        return any((folder, place.name, member.info.file_size) in found for folder in folders)

    there = sum(is_there(*item) for item in members.items())
    if len(members) / 2 < there < len(members):
        say(f"{archive} is passed over: {there:,} of its {len(members):,} files are unpacked")
    return there > len(members) / 2


def list_files(root: Path) -> Files:
    """The files in an archive, or below a folder and in those of its archives not yet unpacked."""
    if not root.exists():
        raise UserError(f"{root}: no such file or folder")
    if not root.is_dir():
        if not _is_archive(root):
            raise UserError(f"{root}: neither a folder nor a zip archive")
        return dict(_members(root))
    paths = list(walk(root))
    files: Files = {}
    for path in paths:
        place = PurePosixPath(path.relative_to(root).as_posix())
        if not _is_archive(path):
            files[place] = path
        elif not _is_unpacked(path, members := _members(path), paths):
            files |= {place.with_suffix("") / inner: member for inner, member in members.items()}
    return files
