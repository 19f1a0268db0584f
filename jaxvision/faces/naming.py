"""`jaxvision faces identify`: images and videos in, a row for each face and drawings out."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision.data.io.images import ImageSource
from jaxvision.errors import UserError
from jaxvision.faces.embedder import EveryFace
from jaxvision.faces.recognizer import Identification, Recognizer
from jaxvision.inference import Prepared
from jaxvision.inference.files import Report, predict_files
from jaxvision.plots.overlays import draw_boxes

_UNKNOWN = "?"


class _Namer(EveryFace):
    """Gives each image's list of identifications, which is empty where there is no face."""

    def __init__(self, recognizer: Recognizer, every: bool) -> None:
        super().__init__(recognizer.embedder)
        self._recognizer, self._every = recognizer, every

    def prepare(self, image: ImageSource) -> Prepared:
        return Prepared(self.embedder.locate(image, every=self._every))

    def stream_prepared(self, prepared: Iterable[Any], **options: Any) -> Iterator[Any]:
        for faces in super().stream_prepared(prepared):
            is_error = isinstance(faces, UserError)
            yield faces if is_error else [self._recognizer.search(x, **options) for x in faces]


def _draw(labels: dict[str | None, int], image: np.ndarray, found: list[Identification]) -> Any:
    """Draws each face's box and name. A person keeps one label, and so one colour."""
    boxes = np.reshape([one.box for one in found], (-1, 4))
    places = [labels.setdefault(one.name, len(labels)) for one in found]
    return draw_boxes(image, boxes, np.array(places, int), [name or _UNKNOWN for name in [*labels]])


def identify_files(
    recognizer: Recognizer,
    images: list[str],
    outputs: list[Path] | None,
    *,
    every: bool,
    threshold: float | None,
) -> Iterator[Report]:
    """Yields a dict for each face, or the reason for passing over an image.

    Without `every` only the most prominent face counts, and an image must have one. A video's
    frame need not.
    """
    labels = {name: label for label, name in enumerate([None, *recognizer.people()])}
    reports = predict_files(
        _Namer(recognizer, every),
        images,
        outputs,
        describe=lambda found: {"faces": found},
        draw=partial(_draw, labels),
        threshold=threshold,
    )
    for report in reports:
        if isinstance(report, UserError):
            yield report
        elif (found := report.pop("faces")) or every or "frame" in report:
            yield from (report | one._asdict() for one in found)
        else:
            yield UserError(f"{report['image']}: found no face in it")
