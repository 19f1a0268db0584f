"""Detects identities that are in both the training and the evaluation data.

`training.leakage` does that for every task. This adds the exact hashes, one for each person, that
runs of version 0.1.0 stored, and that still serve when such a run's data is gone.
"""

import hashlib
from typing import Any

import numpy as np

from jaxvision.data import People, PeopleSplits, Portraits
from jaxvision.faces.embedder import FacesSpec
from jaxvision.run import Run
from jaxvision.training.leakage import Leakage

_TRAINED, _INHERITED = "trained_pictures", "inherited_pictures"


def _marks(run: Run, *keys: str) -> set[str]:
    return {mark for key in keys for mark in run.extras.get(key, "").split()}


def leakage_of(run: Run, spec: FacesSpec, source: Any) -> Leakage:
    def recognise(people: People, only_inherited: bool) -> np.ndarray | bool:
        if not (marks := _marks(run, _INHERITED, *() if only_inherited else [_TRAINED])):
            return False
        images = map(Portraits(people, spec.prepare).paint, range(len(people)))
        return np.array([hashlib.sha256(i.tobytes()).hexdigest()[:12] in marks for i in images])

    return Leakage(run, PeopleSplits, source, recognise)


def new_people(run: Run, init: Run | None, spec: FacesSpec, splits: PeopleSplits) -> People:
    """Returns the validation people whom no run before this one trained on."""
    val = leakage_of(run, spec, splits).without_trained(splits.for_training()[1], True)
    if init:
        run.extras.setdefault(_INHERITED, " ".join(sorted(_marks(init, _TRAINED, _INHERITED))))
        val = leakage_of(init, spec, splits).without_trained(val)
    val.require(2, splits.name, "validation")
    return val
