"""The files below a folder, as strings: making a `Path` of each takes longer than listing it."""

# ruff: noqa: PTH112, PTH118

import os
from pathlib import Path

from jaxvision.console import say

File = str | Path


def is_clutter(name: str) -> bool:
    return name[:1] == "." or name == "__MACOSX"


def stem_of(file: str) -> str:
    """Of a file that has a suffix."""
    return file[file.rfind(os.sep) + 1 : file.rfind(".")]


def folder_of(file: str) -> str:
    return file[: file.rfind(os.sep) + 1] or "."


def as_prefix(folder: File) -> str:
    """What the files below a folder start with, when they are spelled as a `Path` spells them."""
    return "" if (name := os.fspath(folder)) == "." else os.path.join(name, "")


def _entries(folder: str) -> dict[str, os.DirEntry]:
    try:
        return {entry.name: entry for entry in os.scandir(folder)}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        say(f"{folder} is passed over: {error.strerror}")
        return {}


def _is_run(names: dict) -> bool:
    """A run may be kept inside its data's folder, and its pictures are not data."""
    return "config.json" in names and ("checkpoints" in names or ".lock" in names)


def _walk(prefix: str, depth: int, real_folders: tuple[str, ...]) -> list[str]:
    entries, found = _entries(prefix or "."), list[str]()
    if len(real_folders) > 1 and _is_run(entries):
        return found
    for name in sorted(entries):
        if is_clutter(name):
            continue
        path, is_link = prefix + name, entries[name].is_symlink()
        # A link that leads round in a circle makes the entry's own `is_dir` raise.
        if not (os.path.isdir(path) if is_link else entries[name].is_dir()):
            found.append(path)
        elif depth > 0:
            real = os.path.realpath(path) if is_link else real_folders[-1] + os.sep + name
            if real not in real_folders:
                found += _walk(path + os.sep, depth - 1, (*real_folders, real))
    return found


def files_below(folder: File, depth: int = 32) -> list[str]:
    """In a fixed order, through links, without hidden files."""
    return _walk(as_prefix(folder), depth, (os.path.realpath(folder),))
