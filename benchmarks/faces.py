"""A query against a large gallery, or test scores after training from an empty cache.

python -m benchmarks.faces [--quick]
python -m benchmarks.faces DATA... --seconds 150
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import tyro

from benchmarks.detection import JAXVISION
from benchmarks.timing import print_header, print_row, time_calls, time_process
from jaxvision import data, faces, ops
from jaxvision.config.faces import FacesConfig
from jaxvision.data.readers.cartoons import draw_face
from jaxvision.faces.defaults import derive_plan

SCORES = ("accuracy", "auc", "one_shot_accuracy", "open_set_false_accepts")


def untrained_embedder() -> faces.Embedder:
    """The default network for photographs. Its speed does not depend on its weights."""
    people = data.PeopleSplits("synthetic").read("train")
    plan = derive_plan(FacesConfig(data="synthetic", out=Path()), people)
    model = plan.build_model()
    model.eval()
    return faces.Embedder(model, plan)


def time_queries(count: int) -> None:
    """From a picture to a name, with the gallery open."""
    embedder, picture = untrained_embedder(), draw_face(0, 0)
    others = np.random.default_rng(0).normal(size=(count - 1, embedder.plan.output_size))
    with (
        tempfile.TemporaryDirectory() as folder,
        faces.Recognizer(embedder, Path(folder, "gallery.db")) as gallery,
    ):
        gallery.add([str(i) for i in range(count - 1)], np.asarray(ops.l2_normalize(others)))
        gallery.enroll("wanted", picture)
        embedding = embedder(picture)
        whole = time_calls(lambda: gallery.identify(picture, threshold=0.1))
        search = time_calls(lambda: gallery.search(embedding, threshold=0.1))
    assert whole.result.name == search.result.name == "wanted"
    print(
        f"One query against {count:,}: {whole.steady * 1e3:.1f} ms from a picture, "
        f"{search.steady * 1e3:.1f} ms from an embedding. The first takes {whole.first:.2f} s."
    )


def measure(source: str, run: Path, options: tuple) -> None:
    train = ("train", "faces", "--data", source, "--out", run, *options)
    process = time_process([*JAXVISION, *train], cold=True)
    scores = json.loads(time_process([*JAXVISION, "evaluate", run, "--json"]).output)
    figures = *(f"{scores[name]:.3f}" for name in SCORES), f"{process.seconds:.0f}"
    print_row(Path(source).name, *figures, f"{process.peak_bytes / 1e9:.1f}")


def main(
    sources: tuple[str, ...] = (),
    /,
    seconds: float = 150,
    seed: int = 0,
    out: Path | None = None,
    quick: bool = False,
) -> None:
    if not sources:
        time_queries(1000 if quick else 100_000)
        return
    print_header("data", *SCORES, "wall time, s", "peak memory, GB")
    with tempfile.TemporaryDirectory() as scratch:
        for source in sources:
            run = Path(out or scratch, Path(source).name)
            measure(source, run, ("--seconds", seconds, "--seed", seed))


if __name__ == "__main__":
    tyro.cli(main)
