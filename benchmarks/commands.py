"""Commands as whole processes, at their second use. `compile` is what the first use took more."""

from collections.abc import Iterator

from PIL import Image

from benchmarks.generated import SCRATCH, photograph, photographs, scenes, trained
from benchmarks.timing import JAXVISION, Row, time_command


def _row(work: str, *arguments: object) -> Row:
    return Row(work, time_command([*JAXVISION, *arguments]))


def prediction_rows() -> Iterator[Row]:
    run, large = trained("yolo", "--seconds", 60).folder, SCRATCH / "large.jpg"
    Image.fromarray(photograph(0, 4000, 6000)).save(large)
    yield _row("`predict`, one photograph", "predict", run, photographs(1))
    yield _row("`predict`, one of 24 megapixels", "predict", run, large)
    for count in (100, 1000):
        yield _row(f"`predict`, {count:,} of mixed sizes", "predict", run, photographs(count))
    drawing = ("predict", run, photographs(100), "--out", SCRATCH / "drawn")
    yield _row("`predict --out`, 100 of mixed sizes", *drawing)
    yield _row("`evaluate`", "evaluate", run)
    yield _row("`score`", "score", scenes(), run / "evaluation/val/results.json")


def face_rows() -> Iterator[Row]:
    gallery = trained("faces", "--seconds", 60).folder, SCRATCH / "gallery.db"
    picture = photographs(1) / "0.jpg"
    yield _row("`faces enroll`", "faces", "enroll", *gallery, "first", picture)
    yield _row("`faces verify`", "faces", "verify", *gallery, "first", picture)
    yield _row("`faces identify`", "faces", "identify", *gallery, picture)


def rows(quick: bool) -> Iterator[Row]:
    yield _row("`--help`", "--help")
    if not quick:
        yield _row("`inspect`, 64 images", "inspect", scenes())
        yield from prediction_rows()
        yield from face_rows()
