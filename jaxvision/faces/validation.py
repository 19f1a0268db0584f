"""Scores and the calibrated threshold from every pair of some held-out people's images."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from jaxvision import metrics, training
from jaxvision.config.faces import DEFAULT_FALSE_ACCEPT_RATE, require_rate
from jaxvision.data import People, Portraits
from jaxvision.errors import UserError, concerning
from jaxvision.faces import typicality
from jaxvision.faces.alignment import copy_run
from jaxvision.faces.calibration import (
    Calibration,
    calibrate,
    require_enough,
    save_calibration,
    warn_if_few,
)
from jaxvision.faces.embedder import Embedder, FacesSpec
from jaxvision.faces.leakage import leakage_of
from jaxvision.faces.protocols import every_pair
from jaxvision.faces.recovery import Known
from jaxvision.faces.strangeness import measure_limits
from jaxvision.run import Run

_CALIBRATION_IMAGES = 4000
_ENOUGH_TO_CHOOSE = 50
"""With fewer people, luck would pick the best checkpoint, so the last is kept."""
_IMAGES_EACH = 10
"""Pairs grow as the square of this, so more would let a few people decide the metrics."""


def read_sample(prepare: Callable, people: People, rate: float, total: int) -> Portraits:
    """Reads about `total` images to measure a false-accept rate on. Some people have several."""
    several = people.with_several_images()
    faces = list(several.sample(each=_IMAGES_EACH, total=total).faces)
    faces += people.without(several.groups).sample(each=1, total=total - len(faces)).faces
    portraits = Portraits(People(faces), prepare)
    portraits.preload()
    warn_if_few(len(portraits.people.groups), rate)
    return portraits


def measure(embedder: Embedder, portraits: Portraits, rate: float) -> dict[str, Any]:
    """Gives the AUC, the share of same pairs accepted, and the fields of the `Calibration`."""
    embeddings, signs = embedder.examine(portraits)
    distances, same = every_pair(embeddings, portraits.people.labels)
    curve, calibration = metrics.roc(distances, same), calibrate(distances, same, rate)
    calibration = calibration._replace(**measure_limits(signs))
    scores = {"auc": curve.auc(), "true_accept_rate": curve.true_accepts_at(rate)}
    return scores | {name: x for name, x in calibration._asdict().items() if x is not None}


def make_validation(
    spec: FacesSpec, portraits: Portraits, rate: float, batch_size: int
) -> training.Validation:
    return training.Validation(
        lambda model: measure(spec.predictor(model, {}), portraits, rate),
        score="auc",
        cost=0.35 * (spec.views + 2 * spec.has_signs) * len(portraits) / batch_size,
        prefers_last=len(portraits.people.groups) < _ENOUGH_TO_CHOOSE,
        unlogged=tuple(Calibration._field_defaults),
    )


def _store(embedder: Embedder, folder: Path) -> None:
    if typical := embedder.known.typical:
        typical.save(folder / typicality.FILE)
    save_calibration(folder, embedder.fingerprint, embedder.require_calibration())


def recalibrate(
    embedder: Embedder,
    folder: str | os.PathLike,
    source: Any = None,
    *,
    false_accept_rate: float | None = None,
    out: str | os.PathLike | None = None,
) -> dict[str, Any]:
    """Sets the threshold of `embedder` and of its run from other people, or for another rate.

    With `out`, which a pretrained model needs, that folder becomes a copy with the new threshold.
    """
    run, rate = Run.open(folder), false_accept_rate
    if run.pretrained and not out:
        raise UserError(f"{run.name} is a pretrained model; give --out for a run of your own")
    if out:
        Run.new(Path(out), run.task)  # It refuses a folder that is in use.
    if rate is None:
        earlier = embedder.calibration
        rate = earlier.false_accept_rate if earlier else DEFAULT_FALSE_ACCEPT_RATE
    require_rate(rate)
    leakage = leakage_of(run, embedder.spec, source)
    people = leakage.own.for_training()[1] if leakage.own else leakage.splits.all_but_test()
    people = leakage.without_trained(people, only_inherited=bool(leakage.own))
    with concerning(leakage.splits.name):
        require_enough(len(people.groups), rate)
    people.require(2, leakage.splits.name, "calibration")
    prepare = partial(embedder.spec.prepare, align=embedder.align)
    portraits = read_sample(prepare, people, rate, _CALIBRATION_IMAGES)
    measured = measure(embedder, portraits, rate)
    embedder.calibration = Calibration.among(measured)
    embedder.known = Known(None if embedder.spec.is_robust else typicality.fit_typical(portraits))
    if out:
        copy_run(run.folder, Path(out))
    _store(embedder, Path(out or run))
    return {"images": len(portraits), "people": len(portraits.people.groups), **measured}
