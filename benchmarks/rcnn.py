"""Fast R-CNN beside R-CNN: the network's time for the same proposals, at their default sizes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import jaxvision
from benchmarks.timing import Row, Timing, time_calls
from jaxvision import data, models
from jaxvision.tasks import TASKS


def time_network(kind: str, options: dict, scenes: data.Dataset) -> Timing:
    """Shapes are fixed, so neither the weights nor the image change the time."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = jaxvision.recipe(TASKS[kind].config(out=Path(folder), **options), data=scenes)
    models.freeze(recipe.model)
    detector = recipe.spec.predictor(recipe.model, {})
    prepared = detector.prepare(scenes[0].image)
    return time_calls(lambda: list(detector.stream_prepared([prepared])))


def rows(quick: bool) -> Iterator[Row]:
    backbone, size, proposals = ("tiny", 32, 2) if quick else ("resnet18", 320, 500)
    config = {"backbone": backbone, "image_size": size, "proposals": proposals}
    scenes = data.load("synthetic")[:16]
    fast = time_network("fast-rcnn", config, scenes)
    slow = None if quick else time_network("rcnn", config, scenes)
    work = f"`fast-rcnn`, {proposals} proposals at {size} pixels"
    yield Row(work, fast, slow, "`rcnn`")
