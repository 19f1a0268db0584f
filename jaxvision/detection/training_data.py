"""The labelled images that a detector trains on."""

from jaxvision import data
from jaxvision.config.clock import Clock
from jaxvision.config.run import Run
from jaxvision.config.training import TrainConfig
from jaxvision.console import say
from jaxvision.data.dataset import fingerprint
from jaxvision.data.problems import summarize_problems
from jaxvision.detection.validation import validation_sample


def open_training_data(
    config: TrainConfig, run: Run, clock: Clock
) -> tuple[data.Dataset, data.Dataset]:
    """The training set and the sample to validate on. It says what they hold."""
    with clock.paused(config.may_download_data):
        splits = data.Splits(config.data)
    train, val = splits.for_training()
    run.use_data(fingerprint(train, val))
    sample = validation_sample(val, config)
    say(f"{len(train)} training images, {len(sample)} for validation, {len(train.classes)} classes")
    for kind, found in summarize_problems([*train.problems, *val.problems]).items():
        say(f"  {found['count']} x {kind}, first in {found['first']}")
    return train, sample
