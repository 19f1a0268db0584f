"""Reading and writing videos a frame at a time, as upright uint8 RGB.

OpenCV is imported on use, because it loads slowly and most commands never meet a video.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision.errors import UserError

_VIDEO_SUFFIXES = frozenset(
    [".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"]
)

_WHOLE = 0.9
"""The share of its stated length that a whole video plays for. Some formats only estimate it."""


def is_video(path: str | os.PathLike) -> bool:
    return Path(path).suffix.lower() in _VIDEO_SUFFIXES


def _address(path: str | os.PathLike) -> str:
    """Absolute, because FFmpeg takes a name such as `a:b.mp4` for a protocol and its target."""
    address = str(Path(path).absolute())
    if address != address.encode(errors="replace").decode():
        raise UserError(f"{path}: OpenCV cannot open a path that is not UTF-8; rename it")
    return address


class Video:
    """A video file's `rate` in frames a second, its stated `length` in frames, and the frames."""

    def __init__(self, path: str | os.PathLike) -> None:
        import cv2

        self.path = path
        self._capture = cv2.VideoCapture(_address(path), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise UserError(f"{path}: not a video that FFmpeg reads")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.length = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self._count, self._seconds = 0, 0.0

    def frames(self) -> Iterator[np.ndarray]:
        """Can be gone through once."""
        import cv2

        while (frame := self._capture.read()[1]) is not None:
            self._count += 1
            self._seconds = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def check_whole(self) -> None:
        """After the last frame, raises a UserError if the file was cut short."""
        # Where the rate varies, the stated length counts time and not frames.
        played = max(self._count, self._seconds * self.rate + 1)
        if not self._count or played < _WHOLE * self.length:
            raise UserError(f"{self.path}: the video breaks off after {self._count} frames")


class VideoWriter:
    """Writes MPEG-4, which every build of OpenCV can. The first frame decides the size.

    The file appears when the `with` block ends well, so an interruption spoils no earlier one.
    """

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._draft = path, path.with_name(f".draft-{os.getpid()}{path.suffix}")
        self._rate, self._count = rate, 0
        self._writer: Any = None

    def __enter__(self) -> "VideoWriter":
        return self

    def write(self, frame: np.ndarray) -> None:
        import cv2

        if self._writer is None:
            name, codec = _address(self._draft), cv2.VideoWriter.fourcc(*"mp4v")
            size = frame.shape[1], frame.shape[0]
            self._writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, self._rate, size)
        if not self._writer.isOpened():
            raise UserError(f"{self._path}: cannot write a video to this file")
        self._writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        self._count += 1

    def _is_whole(self) -> bool:
        """OpenCV says nothing of a full disk, so the file is read back."""
        try:
            return Video(self._draft).length == self._count
        except UserError:
            return False

    def __exit__(self, failure: type | None, *_: object) -> None:
        if self._writer is None:
            return
        self._writer.release()
        if failure is None and self._is_whole():
            self._draft.replace(self._path)
            return
        self._draft.unlink(missing_ok=True)
        if failure is None:
            raise UserError(f"{self._path}: not all {self._count} frames could be written")
