"""The labelled images that a detector trains on."""

import dataclasses

from jaxvision import data
from jaxvision.config.training import TrainConfig
from jaxvision.data.batches import CACHE_BYTES
from jaxvision.data.boxes import fingerprint
from jaxvision.data.boxes.problems import summarize_problems
from jaxvision.detection.validation import validation_sample
from jaxvision.run import Clock, Run


def open_training_data(
    config: TrainConfig, run: Run, clock: Clock
) -> tuple[data.Dataset, data.Dataset]:
    """The training set and the sample to validate on."""
    with clock.paused(config.may_download_data):
        splits = data.Splits(config.data)
    train, val = splits.for_training()
    run.use_data(fingerprint(train, val))
    sample = validation_sample(val, config)
    return train, dataclasses.replace(sample, problems=val.problems)


def preloaded_canvases(
    train: data.Dataset, val: data.Dataset, image_size: tuple[int, int], pad_size: int
) -> tuple[data.Canvases, data.Canvases]:
    examples = data.Canvases(train, image_size, pad_size)
    held_out = data.Canvases(val, image_size, pad_size, cache_bytes=CACHE_BYTES // 4)
    examples.preload()
    held_out.preload()
    return examples, held_out


def describe_data(train: data.Dataset, val: data.Dataset) -> str:
    problems = summarize_problems([*train.problems, *val.problems])
    lines = [
        f"{len(train)} training images, {len(val)} for validation, {len(train.classes)} classes",
        *(f"  {n['count']} x {kind}, first in {n['first']}" for kind, n in problems.items()),
    ]
    return "\n".join(lines)
