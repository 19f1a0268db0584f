"""A few generated test images as files, for a user who has no images at hand."""

from pathlib import Path

from jaxvision.data.boxes.splits import load
from jaxvision.data.cartoons import open_cartoons
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.data.io.outputs import make_folder, write_image
from jaxvision.run import Run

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
