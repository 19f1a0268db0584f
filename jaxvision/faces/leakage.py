"""Detects identities that are in both the training and the evaluation data."""

import hashlib
from pathlib import Path

import numpy as np

from jaxvision.console import say
from jaxvision.data import People, PeopleSplits, Portraits
from jaxvision.errors import UserError
from jaxvision.faces.embedder import FacesSpec
from jaxvision.run import Run

_KEY, _INHERITED = "trained_pictures", "inherited_pictures"


def _mark(image: np.ndarray) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()[:12]


def remember_people(run: Run, spec: FacesSpec, portraits: Portraits) -> None:
    """Stores a hash of one image of each. Names would not do: many sets have a `person1`."""
    if spec.aligned:  # Alignment may round differently on another machine.
        portraits = Portraits(portraits.people, spec.prepare)
    run.extras[_KEY] = " ".join(_mark(portraits[g[0]]) for g in portraits.people.groups.values())


def is_unchanged_own_data(run: Run, splits: PeopleSplits) -> bool:
    return run.is_own_data(splits.name) and run.data_fingerprint == splits.fingerprint()


def inherit_people(run: Run, earlier: Path) -> None:
    """Notes the people of the run that is fine-tuned, whom this one has then learnt too."""
    if _INHERITED not in run.extras:
        run.extras[_INHERITED] = " ".join(sorted(_marks(Run.open(earlier), _KEY, _INHERITED)))


def _marks(run: Run, *keys: str) -> set[str]:
    return {mark for key in keys for mark in run.extras.get(key, "").split()}


def without_trained(run: Run, spec: FacesSpec, people: People, source: str) -> People:
    return _without(_marks(run, _KEY, _INHERITED), spec, people, source)


def without_inherited(run: Run, spec: FacesSpec, people: People, source: str) -> People:
    """Drops those of the run's own held-out people whom a run before it trained on."""
    return _without(_marks(run, _INHERITED), spec, people, source)


def _without(marks: set[str], spec: FacesSpec, people: People, source: str) -> People:
    if not marks:
        return people
    portraits = Portraits(people, spec.prepare)
    seen = {face.person for i, face in enumerate(people.faces) if _mark(portraits[i]) in marks}
    if not seen:
        return people
    count = f"the run trained on {len(seen):,} of these {len(people.groups):,} people"
    if people.pairs is not None or people.trials or len(seen) == len(people.groups):
        raise UserError(f"{source}: {count}, so figures from them would mislead")
    say(f"{source}: {count}; they are left out")
    return people.without(seen)
