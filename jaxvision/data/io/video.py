"""Reading and writing videos a frame at a time, as upright uint8 RGB.

OpenCV is imported on use, because it loads slowly and most commands never meet a video.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision.data.io.ledger import drafted
from jaxvision.errors import UserError

_VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")

_WHOLE = 0.9
"""The share of its stated length that a whole video plays for. Some formats only estimate it."""


def is_video(path: str | os.PathLike) -> bool:
    return os.fspath(path).lower().endswith(_VIDEO_SUFFIXES)


def _address(path: str | os.PathLike) -> str:
    """Makes the path absolute, as FFmpeg takes a name such as `a:b.mp4` for a protocol."""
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
        """Yields the frames. A video can be gone through once."""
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


def _writable_rate(rate: float) -> float:
    """Rounds a frame rate, since MPEG-4 takes it as a fraction with a numerator of 16 bits."""
    return next((round(rate, places) for places in (3, 2, 1) if rate * 10**places < 65535), rate)


class VideoWriter:
    """Writes MPEG-4, which every build of OpenCV can. The first frame decides the size.

    The file appears when the `with` block ends well, so an interruption spoils no earlier one.
    """

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate, self._count = path, _writable_rate(rate), 0
        self._open_files = ExitStack()
        self._writer: Any = None

    def __enter__(self) -> "VideoWriter":
        return self

    @contextmanager
    def _opened(self, size: tuple[int, int]) -> Iterator[Any]:
        import cv2

        with drafted(self._path) as draft:
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            writer = cv2.VideoWriter(_address(draft), cv2.CAP_FFMPEG, codec, self._rate, size)
            if not writer.isOpened():
                raise UserError(f"{self._path}: cannot write a video to this file")
            try:
                yield writer
            finally:
                writer.release()
            # OpenCV says nothing of a full disk, so the file is read back.
            with suppress(UserError):
                if Video(draft).length == self._count:
                    return
            raise UserError(f"{self._path}: not all {self._count} frames could be written")

    def write(self, frame: np.ndarray) -> None:
        import cv2

        if self._writer is None:
            self._writer = self._open_files.enter_context(self._opened(frame.shape[1::-1]))
        self._writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        self._count += 1

    def __exit__(self, *failure: Any) -> None:
        self._open_files.__exit__(*failure)
