"""Detects identities that are in both the training and the evaluation data."""

import hashlib
from pathlib import Path

import numpy as np

from jaxvision.console import say
from jaxvision.data import People, PeopleSplits, Portraits
from jaxvision.errors import UserError
from jaxvision.faces.plan import FacesPlan
from jaxvision.run import Run

_KEY, _INHERITED = "trained_pictures", "inherited_pictures"


def _mark(image: np.ndarray) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()[:12]


def remember_people(run: Run, plan: FacesPlan, portraits: Portraits) -> None:
    """Stores a hash of one image of each. Names would not do: many sets have a `person1`."""
    if plan.aligned:  # Alignment may round differently on another machine.
        portraits = Portraits(portraits.people, plan.prepare)
    run.plan[_KEY] = " ".join(_mark(portraits[g[0]]) for g in portraits.people.groups.values())


def is_unchanged_own_data(run: Run, splits: PeopleSplits) -> bool:
    return run.is_own_data(splits.name) and run.data_fingerprint == splits.fingerprint()


def inherit_people(run: Run, earlier: Path) -> None:
    """A run that fine-tunes another has also learnt all that one's people."""
    if _INHERITED not in run.plan:
        run.plan[_INHERITED] = " ".join(sorted(_marks(Run.open(earlier), _KEY, _INHERITED)))


def _marks(run: Run, *keys: str) -> set[str]:
    return {mark for key in keys for mark in run.plan.get(key, "").split()}


def without_trained(run: Run, plan: FacesPlan, people: People, source: str) -> People:
    return _without(_marks(run, _KEY, _INHERITED), plan, people, source)


def without_inherited(run: Run, plan: FacesPlan, people: People, source: str) -> People:
    """For the run's own held-out people, whom only a run before it can have trained on."""
    return _without(_marks(run, _INHERITED), plan, people, source)


def _without(marks: set[str], plan: FacesPlan, people: People, source: str) -> People:
    if not marks:
        return people
    portraits = Portraits(people, plan.prepare)
    seen = {face.person for i, face in enumerate(people.faces) if _mark(portraits[i]) in marks}
    if not seen:
        return people
    count = f"the run trained on {len(seen):,} of these {len(people.groups):,} people"
    if people.pairs is not None or people.trials or len(seen) == len(people.groups):
        raise UserError(f"{source}: {count}, so figures from them would mislead")
    say(f"{source}: {count}; they are left out")
    return people.without(seen)
