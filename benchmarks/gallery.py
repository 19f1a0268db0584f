"""One query against a large gallery that is open."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, time_calls
from jaxvision import faces, ops
from jaxvision.data.cartoons import draw_face


def untrained_embedder() -> faces.Embedder:
    """The default network for photographs. Its speed does not depend on its weights."""
    spec = faces.FacesSpec(backbone="tiny", stages=3, image_size=64)
    model = spec.build_model()
    model.eval()
    return faces.Embedder(model, spec)


def add_strangers(gallery: faces.Recognizer, count: int) -> None:
    embeddings = np.random.default_rng(0).normal(size=(count, gallery.embedder.spec.output_size))
    gallery.add(list(map(str, range(count))), np.asarray(ops.l2_normalize(embeddings)))


def rows(quick: bool) -> Iterator[Row]:
    count = 1000 if quick else 100_000
    embedder, picture = untrained_embedder(), draw_face(0, 0)
    with (
        tempfile.TemporaryDirectory() as folder,
        faces.Recognizer(embedder, Path(folder, "gallery.db")) as gallery,
    ):
        add_strangers(gallery, count - 1)
        gallery.enroll("wanted", picture)
        embedding = embedder(picture)
        whole = time_calls(lambda: gallery.identify(picture, threshold=0.1))
        search = time_calls(lambda: gallery.search(embedding, threshold=0.1))
    assert whole.result.name == search.result.name == "wanted"
    yield Row(f"`identify` an image among {count:,}", whole)
    yield Row(f"`search` an embedding among {count:,}", search)
