"""Measures what tells strange images, for a run of version 0.1.0, which stored none of it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from jaxvision.config.pretrained import cache_folder
from jaxvision.console import say
from jaxvision.data import PeopleSplits, Portraits
from jaxvision.errors import UserError
from jaxvision.faces import typicality
from jaxvision.faces.typicality import TypicalImages, fit_typical
from jaxvision.run import Run, write_json
from jaxvision.training.leakage import Leakage

_LIMITS_FILE = "limits.json"
_IMAGES = 500
"""How many are read of the training people, and of the validation people."""

type Measure = Callable[[Portraits], dict[str, float]]


class Known(NamedTuple):
    """What is known of the images that a model was made for, besides its calibration."""

    typical: TypicalImages | None = None
    limits: dict[str, float] | None = None


def _from_own_data(run: Run, prepare: Callable, measure: Measure) -> Known:
    source = run.settings["data"] or ""
    is_local = source == "synthetic" or Path(source).is_absolute()
    if not (is_local and (own := Leakage(run, PeopleSplits, source).own)):
        return Known()
    say(f"{run.name}: learning from {source} what its images look like, which is done once")
    samples = (people.sample(each=2, total=_IMAGES) for people in own.for_training())
    train, val = (Portraits(people, prepare) for people in samples)
    return Known(fit_typical(train, val), measure(val))


def recover(run: Run, fingerprint: str, prepare: Callable, measure: Measure) -> Known:
    """Learns from a run's data, if that is still in its place. The run stays as it is.

    The result is kept in the user's cache, under the fingerprint of the weights.
    """
    folder, known = cache_folder() / "faces" / fingerprint, Known()
    with suppress(OSError, UserError, msgspec.DecodeError):
        limits = msgspec.json.decode((folder / _LIMITS_FILE).read_bytes(), type=dict[str, float])
        return Known(TypicalImages.read(folder), limits)
    with suppress(OSError, UserError):  # The data may be gone, and the cache read-only.
        if (known := _from_own_data(run, prepare, measure)).typical:
            folder.mkdir(parents=True, exist_ok=True)
            known.typical.save(folder / typicality.FILE)
            write_json(folder / _LIMITS_FILE, known.limits)
    return known
