"""`jaxvision predict` for any task: images and videos in, JSON and drawings out."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxvision.console import printable, track
from jaxvision.data.io.images import read_image
from jaxvision.data.io.outputs import write_image
from jaxvision.data.io.video import Video, VideoWriter, is_video
from jaxvision.errors import UserError
from jaxvision.inference.predictor import Predictor, Prepared
from jaxvision.threads import map_ahead, prefetch

type Report = dict[str, Any] | UserError
type Describe = Callable[[Any], dict[str, Any]]
type Draw = Callable[[np.ndarray, Any], np.ndarray | Image.Image]
type Keep = Callable[[str, int | None, np.ndarray, Any], None]


@dataclasses.dataclass(frozen=True)
class _Job:
    predictor: Predictor
    describe: Describe
    draw: Draw
    keep: Keep | None
    options: dict[str, Any]

    def _report(self, name: str, out: Path | None, result: Any) -> Report:
        if isinstance(result, UserError):
            return result
        try:
            if out or self.keep:
                pixels = read_image(name)
            if self.keep:
                self.keep(name, None, pixels, result)
            if out:
                write_image(out, self.draw(pixels, result))
        except UserError as error:
            return error
        return {"image": name, **self.describe(result)}

    def images(self, names: Sequence[str], outs: Sequence[Path | None]) -> Iterator[Report]:
        done = zip(names, outs, self.predictor.stream(names, **self.options), strict=True)
        return map_ahead(lambda item: self._report(*item), done, self.predictor.depth)

    def _with_results(self, video: Video) -> Iterator[tuple[np.ndarray, Any]]:
        waiting: deque[np.ndarray] = deque()

        def prepare(frame: np.ndarray) -> Prepared:
            waiting.append(frame)
            return self.predictor.prepare(frame)

        prepared = prefetch(map(prepare, video.frames()), self.predictor.depth)
        for frame, result in enumerate(self.predictor.stream_prepared(prepared, **self.options)):
            if self.keep:
                self.keep(str(video.path), frame, waiting[0], result)
            yield waiting.popleft(), result

    def _results(self, video: Video, out: Path | None) -> Iterator[Any]:
        if out is None:
            yield from (result for _, result in self._with_results(video))
            return

        def write(pair: tuple[np.ndarray, Any]) -> Any:
            writer.write(np.asarray(self.draw(*pair)))
            return pair[1]

        with VideoWriter(out, video.rate) as writer:
            yield from map_ahead(write, self._with_results(video), self.predictor.depth, threads=1)

    def video(self, name: str, out: Path | None) -> Iterator[Report]:
        try:
            video = Video(name)
            results = track(self._results(video, out), printable(Path(name).name), video.length)
            for frame, result in enumerate(results):
                yield {"image": name, "frame": frame, **self.describe(result)}
            video.check_whole()
        except UserError as error:
            yield error


def predict_files(
    predictor: Predictor,
    images: list[str],
    outputs: list[Path] | None,
    *,
    describe: Describe,
    draw: Draw,
    keep: Keep | None = None,
    **options: Any,
) -> Iterator[Report]:
    """Yields a dict for each image and each frame of a video, or the reason for passing it over.

    `describe(result)` gives the dict's own part, and `draw(pixels, result)` what is written to
    `outputs`. `keep(name, frame, pixels, result)` may write more, and an image's frame is None.
    Decoding, drawing and writing go on while the network runs.
    """
    job = _Job(predictor, describe, draw, keep, options)
    pairs = zip_longest(images, outputs or [])
    for are_videos, group in groupby(pairs, key=lambda pair: is_video(pair[0])):
        if are_videos:
            for name, out in group:
                yield from job.video(name, out)
        else:
            yield from job.images(*zip(*group, strict=True))
