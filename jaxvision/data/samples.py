"""A few generated test pictures as files, for a user who has no pictures at hand."""

from pathlib import Path

from jaxvision.config.run import Run
from jaxvision.data.images import ImageSource, read_image
from jaxvision.data.loading import load
from jaxvision.data.pictures import make_folder, write_image
from jaxvision.data.readers.cartoons import open_cartoons

_COUNT = 8


def _samples(task: str) -> list[ImageSource]:
    if task in ("faces", "landmarks"):
        return [face.read(read_image) for face in open_cartoons()["test"].faces[:_COUNT]]
    return [example.image for example in load("synthetic", "test")[:_COUNT]]


def _write_samples(run: Run) -> str:
    make_folder(folder := run.folder / "synthetic")
    for number, image in enumerate(_samples(run.task), start=1):
        write_image(folder / f"{number}.png", read_image(image))
    return str(folder)


def with_samples(inputs: list[str], run: Run) -> list[str]:
    """In place of "synthetic", unless a file has that name, a folder of samples in the run."""
    return [_write_samples(run) if x == "synthetic" and not Path(x).exists() else x for x in inputs]
