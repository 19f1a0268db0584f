"""The commands of `jaxvision faces`."""

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.extras import SubcommandApp

from jaxvision import tasks
from jaxvision.cli.command import Command, Flag, RunFolder
from jaxvision.cli.output import (
    print_json,
    print_json_list,
    print_report,
    raise_failures,
    without_failures,
)
from jaxvision.console import printable, say
from jaxvision.errors import UserError
from jaxvision.run import Run

_Positional, _arg = tyro.conf.Positional, tyro.conf.arg
GalleryFile = Annotated[
    str, _Positional, _arg(metavar="GALLERY", help="The enrolled people's file.")
]
Name = Annotated[str, _Positional, _arg(metavar="NAME", help="A person's name.")]
FaceImage = Annotated[str, _Positional, _arg(metavar="IMAGE", help="An image with a face.")]
FaceImages = Annotated[
    list[str],
    _Positional,
    _arg(metavar="IMAGE...", help="Images, or folders of them."),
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


def _box(box: tuple[float, ...]) -> str:
    return ", ".join(f"{x:.0f}" for x in box)


def _details(found: Mapping[str, Any]) -> str:
    boxes = " and ".join(map(_box, found.get("boxes") or [found["box"]]))
    figures = f"(distance {found['distance']:.3f}, threshold {found['threshold']:.3f}) at {boxes}"
    return figures + (f"; refused: {found['refusal']}" if found["refusal"] else "")


def _answer(found: Any, as_json: bool) -> None:
    """Prints whether it is a match, and without JSON makes that the exit status."""
    if as_json:
        print_json(found._asdict())
        return
    print("match" if found else "no match", printable(_details(found._asdict())))
    if not found:
        sys.exit(1)


@dataclasses.dataclass(frozen=True)
class Compare(Command):
    """Do two photographs show the same person? Without --json, no match exits with 1."""

    folder: RunFolder
    first: FaceImage
    second: FaceImage
    threshold: Threshold = None
    json: Json = False

    def run(self) -> None:
        embedder = tasks.load(self.folder, task="faces")
        from jaxvision.faces import compare

        _answer(compare(embedder, self.first, self.second, threshold=self.threshold), self.json)


@dataclasses.dataclass(frozen=True)
class Enroll(Command):
    """Add a person, or a folder of people, to a gallery, which is made if need be."""

    folder: RunFolder
    gallery: GalleryFile
    person: Annotated[
        tuple[str, ...],
        _Positional,
        _arg(metavar="NAME IMAGE...", help="A person's name, and images or folders of them."),
    ] = ()
    people: Path | None = None
    """In place of one person, a folder with a sub-folder or an image under each person's name."""
    force: Flag = False
    """Enrol even a face that is in doubt, does not dominate, or clashes with the gallery."""

    def run(self) -> None:
        if bool(self.person) == bool(self.people):
            raise UserError("give either a NAME and its images, or --people FOLDER")
        with _open(self.folder, self.gallery) as gallery:
            (self._enroll_people if self.people else self._enroll_person)(gallery)

    def _enroll_person(self, gallery: Any) -> None:
        name, images = self.person[0], _images(list(self.person[1:]))
        faces = gallery.enroll(name, images, force=self.force)
        for image, face in zip(images, faces, strict=True):
            if face.points is not None:
                say(f"{image}: the face at {_box(face.box)}")
        total = len(gallery.person(name).names)
        say(f"Enrolled {len(images)} photograph(s) of {name}, who now has {total}.")

    def _enroll_people(self, gallery: Any) -> None:
        outcomes, failures = gallery.enroll_people(self.people, force=self.force), list[UserError]()
        counts = list(without_failures(outcomes.values(), failures))
        say(f"Enrolled {len(counts)} of {len(outcomes)} people, with {sum(counts)} new image(s).")
        raise_failures(failures)


@dataclasses.dataclass(frozen=True)
class Verify(Command):
    """Is this the person they claim to be? Without --json, no match exits with 1."""

    folder: RunFolder
    gallery: GalleryFile
    name: Name
    image: FaceImage
    threshold: Threshold = None
    json: Json = False

    def run(self) -> None:
        with _open(self.folder, self.gallery) as gallery:
            found = gallery.verify(self.name, self.image, threshold=self.threshold)
        _answer(found, self.json)


@dataclasses.dataclass(frozen=True)
class Identify(Command):
    """Who is in these images or videos? Gives the nearest person, or "not recognised"."""

    folder: RunFolder
    gallery: GalleryFile
    images: FaceImages
    all: Flag = False
    """Name every face, and not only the most prominent one."""
    out: Path | None = None
    """A folder for the images and videos with the names drawn on them."""
    threshold: Threshold = None
    json: Json = False

    def run(self) -> None:
        from jaxvision.data.io.outputs import output_paths
        from jaxvision.faces.naming import identify_files

        failures: list[UserError] = []
        with _open(self.folder, self.gallery) as gallery:
            gallery.everyone()  # An empty gallery is refused before anything is written.
            images = _images(self.images)
            outputs = output_paths(images, self.out) if self.out else None
            rows = identify_files(
                gallery, images, outputs, every=self.all, threshold=self.threshold
            )
            (print_json_list if self.json else _print_faces)(without_failures(rows, failures))
        raise_failures(failures)


def _print_faces(rows: Iterable[dict[str, Any]]) -> None:
    row = None
    for row in rows:
        where = row["image"] + (f", frame {row['frame']}" if "frame" in row else "")
        print(printable(f"{where}: {row['name'] or 'not recognised'} {_details(row)}"))
    if row is None:
        say("Found no faces.")


@dataclasses.dataclass(frozen=True)
class Group(Command):
    """Sort all the faces in some photographs by person."""

    folder: RunFolder
    images: FaceImages
    threshold: Threshold = None
    json: Json = False

    def run(self) -> None:
        embedder, failures = tasks.load(self.folder, task="faces"), list[UserError]()
        from jaxvision.faces import group
        from jaxvision.faces.recognizer import box_of

        found = group(embedder, _images(self.images), threshold=self.threshold, failures=failures)
        groups = [[{"image": image, "box": box_of(face)} for image, face in one] for one in found]
        (print_json if self.json else _print_groups)(groups)
        raise_failures(failures)


def _print_groups(groups: list[list[dict[str, Any]]]) -> None:
    for number, members in enumerate(groups, start=1):
        print(f"Person {number}")
        for member in members:
            print(printable(f"  {member['image']} at {_box(member['box'])}"))
    say(f"{sum(map(len, groups))} face(s) in {len(groups)} group(s).")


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
    out: Path | None = None
    """A new run to hold the result, and leave this one as it is. A pretrained model needs it."""
    json: Json = False

    def run(self) -> None:
        run, rate = Run.open(self.folder), self.false_accept_rate
        source, embedder = run.source(self.data), tasks.load(self.folder, task="faces")
        from jaxvision import faces

        measured = faces.recalibrate(embedder, run, source, false_accept_rate=rate, out=self.out)
        print_report(measured, as_json=self.json)


def commands() -> SubcommandApp:
    app = SubcommandApp()
    for command in (Compare, Enroll, Verify, Identify, Group, List, Remove, Calibrate):
        app.command(name=command.__name__.lower())(command)
    return app
