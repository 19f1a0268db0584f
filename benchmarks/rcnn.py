"""Fast R-CNN beside R-CNN: the network's time for the same proposals, at their default sizes."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, Timing, time_calls
from jaxvision import data, models
from jaxvision.config.detection import RegionsConfig
from jaxvision.detection.rcnn.defaults import derive_plan
from jaxvision.detection.rcnn.predictor import make_detector


def time_network(kind: str, config: RegionsConfig, scenes: data.Dataset) -> Timing:
    """Shapes are fixed, so neither the weights nor the image change the time."""
    model = (plan := derive_plan(kind, config, scenes, scenes)).build_model()
    models.freeze(model)
    detector = make_detector(plan, model)
    prepared = detector.prepare(scenes[0].image)
    return time_calls(lambda: list(detector.stream_prepared([prepared])))


def rows(quick: bool) -> Iterator[Row]:
    config = RegionsConfig(data="synthetic", out=Path(), image_size=320, proposals=500)
    if quick:
        config = dataclasses.replace(config, backbone="tiny", image_size=32, proposals=2)
    scenes = data.load("synthetic")[:16]
    fast = time_network("fast-rcnn", config, scenes)
    slow = None if quick else time_network("rcnn", config, scenes)
    work = f"`fast-rcnn`, {config.proposals} proposals at {config.image_size} pixels"
    yield Row(work, fast, slow, "`rcnn`")
