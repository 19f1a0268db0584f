"""The commands of `jaxvision faces`."""

import dataclasses
from typing import Annotated, Any

import tyro
from tyro.extras import SubcommandApp

from jaxvision import tasks
from jaxvision.cli.command import Command, Flag, RunFolder
from jaxvision.cli.output import print_json, print_report, raise_failures
from jaxvision.console import printable, say
from jaxvision.errors import UserError
from jaxvision.run import Run

_Positional, _arg = tyro.conf.Positional, tyro.conf.arg
GalleryFile = Annotated[
    str, _Positional, _arg(metavar="GALLERY", help="The enrolled people's file.")
]
Name = Annotated[str, _Positional, _arg(metavar="NAME", help="A person's name.")]
FaceImage = Annotated[str, _Positional, _arg(metavar="IMAGE", help="An image of one face.")]
FaceImages = Annotated[
    list[str],
    _Positional,
    _arg(metavar="IMAGE...", help="FaceImages of one face each, or folders."),
]
Threshold = Annotated[
    float | None, _arg(help="The largest squared distance to accept. By default, as calibrated.")
]
Json = Annotated[Flag, _arg(help="Print one JSON document.")]


def _open(folder: str, gallery: str) -> Any:
    embedder = tasks.load(folder, task="faces")
    from jaxvision import faces

    return faces.Recognizer(embedder, gallery)


def _images(given: list[str]) -> list[str]:
    from jaxvision.data.io.outputs import list_images

    return list_images(given)


def _compared(found: Any) -> str:
    return f"(distance {found.distance:.3f}, threshold {found.threshold:.3f})"


@dataclasses.dataclass(frozen=True)
class Enroll(Command):
    """Add photographs of a person to a gallery, which is made if need be."""

    folder: RunFolder
    gallery: GalleryFile
    name: Name
    images: FaceImages

    def run(self) -> None:
        with _open(self.folder, self.gallery) as gallery:
            images = _images(self.images)
            gallery.enroll(self.name, images)
            total = len(gallery.person(self.name).names)
        say(f"Enrolled {len(images)} photograph(s) of {self.name}, who now has {total}.")


@dataclasses.dataclass(frozen=True)
class Verify(Command):
    """Is this the person they claim to be?"""

    folder: RunFolder
    gallery: GalleryFile
    name: Name
    image: FaceImage
    threshold: Threshold = None
    json: Json = False

    def run(self) -> None:
        with _open(self.folder, self.gallery) as gallery:
            found = gallery.verify(self.name, self.image, threshold=self.threshold)
        if self.json:
            print_json(found._asdict())
        else:
            print("match" if found else "no match", _compared(found))


@dataclasses.dataclass(frozen=True)
class Identify(Command):
    """Who is this? Gives the nearest person, or "not recognised"."""

    folder: RunFolder
    gallery: GalleryFile
    images: FaceImages
    threshold: Threshold = None
    json: Json = False

    def run(self) -> None:
        results, failures = [], []
        with _open(self.folder, self.gallery) as gallery:
            images = _images(self.images)
            for image, embedding in zip(images, gallery.embedder.stream(images), strict=True):
                if isinstance(embedding, UserError):
                    failures.append(embedding)
                else:
                    results.append((image, gallery.search(embedding, threshold=self.threshold)))
        self._print(results)
        raise_failures(failures)

    def _print(self, results: list[tuple[str, Any]]) -> None:
        if self.json:
            print_json([{"image": image, **found._asdict()} for image, found in results])
            return
        for image, found in results:
            print(printable(f"{image}: {found.name or 'not recognised'}"), _compared(found))


@dataclasses.dataclass(frozen=True)
class List(Command):
    """Show who is enrolled, and with how many photographs."""

    gallery: GalleryFile
    json: Json = False

    def run(self) -> None:
        from jaxvision.faces import Gallery

        with Gallery(self.gallery) as gallery:
            people = gallery.people()
        if self.json:
            print_json([{"name": name, "photographs": count} for name, count in people.items()])
        elif people:
            rows = {name: {"photographs": count} for name, count in people.items()}
            print_report({"people": len(people), "name": rows}, as_json=False)
        else:
            say(f"{self.gallery}: the gallery is empty")


@dataclasses.dataclass(frozen=True)
class Remove(Command):
    """Erase a person from a gallery."""

    gallery: GalleryFile
    name: Name

    def run(self) -> None:
        from jaxvision.faces import Gallery

        with Gallery(self.gallery) as gallery:
            say(f"Erased {gallery.remove(self.name)} photograph(s) of {self.name}.")


@dataclasses.dataclass(frozen=True)
class Calibrate(Command):
    """Set a run's threshold from your own people, or for another false-accept rate."""

    folder: RunFolder
    data: str | None = None
    """People who were not trained on, one folder each. By default, the validation people."""
    false_accept_rate: float | None = None
    """The share of strangers to let in. By default, the rate so far."""
    json: Json = False

    def run(self) -> None:
        run, rate = Run.open(self.folder), self.false_accept_rate
        source, embedder = run.source(self.data), tasks.load(self.folder, task="faces")
        from jaxvision import faces

        measured = faces.recalibrate(embedder, run.folder, source, false_accept_rate=rate)
        print_report(measured, as_json=self.json)


def commands() -> SubcommandApp:
    app = SubcommandApp()
    for command in (Enroll, Verify, Identify, List, Remove, Calibrate):
        app.command(name=command.__name__.lower())(command)
    return app
