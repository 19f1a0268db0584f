"""Scores and the calibrated threshold from every pair of some held-out people's images."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxvision import metrics, training
from jaxvision.config.faces import DEFAULT_FALSE_ACCEPT_RATE, require_rate
from jaxvision.data import People, Portraits
from jaxvision.data.io.ledger import drafted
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
from jaxvision.run import Run

_CALIBRATION_IMAGES = 4000
_ENOUGH_TO_CHOOSE = 50
"""With fewer people, luck would pick the best checkpoint, so the last is kept."""
_TURNED_IMAGES = 256
_TAKEN_FOR_NOISE = 0.01
"""The share of typical images that are refused for their likeness to random patterns."""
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


def _upside_down_distance(
    embedder: Embedder, portraits: Portraits, embeddings: np.ndarray
) -> float:
    """Gives a distance a little below the least between an image and itself upside down."""
    chosen = range(0, len(portraits), 1 + len(portraits) // _TURNED_IMAGES)
    turned = embedder.embed_prepared([portraits[index][::-1] for index in chosen])
    return 0.9 * float(np.square(turned - embeddings[chosen]).sum(axis=1).min())


def measure(embedder: Embedder, portraits: Portraits, rate: float) -> dict[str, Any]:
    """Gives the AUC, the share of same pairs accepted, and the fields of the `Calibration`."""
    embeddings = embedder.embed_prepared(portraits)
    distances, same = every_pair(embeddings, portraits.people.labels)
    curve, calibration = metrics.roc(distances, same), calibrate(distances, same, rate)
    if not (embedder.spec.is_robust or embedder.spec.drawings):
        # A few images would set the limit too high.
        limit = min(
            _upside_down_distance(embedder, portraits, embeddings), calibration.threshold_for(10)
        )
        calibration = calibration._replace(upside_down_distance=limit)
    if embedder.noise is not None:
        limit = float(np.quantile(2 - 2 * embeddings @ embedder.noise, _TAKEN_FOR_NOISE))
        # Few images cannot show so small a share, and would set the limit too high.
        is_measured = len(embeddings) * _TAKEN_FOR_NOISE >= 3
        limit = limit if is_measured else min(0.95 * limit, calibration.noise_limit)
        calibration = calibration._replace(noise_distance=limit)
    scores = {"auc": curve.auc(), "true_accept_rate": curve.true_accepts_at(rate)}
    return scores | {name: x for name, x in calibration._asdict().items() if x is not None}


def fit_typical(*sets: Portraits) -> typicality.TypicalImages:
    """Learns what is typical from an even sample of each set, which takes no labels or weights."""
    most = typicality.SAMPLE // len(sets)
    images = [one[i] for one in sets for i in range(0, len(one), 1 + (len(one) - 1) // most)]
    return typicality.TypicalImages.fit(images)


def make_validation(
    spec: FacesSpec, portraits: Portraits, rate: float, batch_size: int
) -> training.Validation:
    return training.Validation(
        lambda model: measure(spec.predictor(model, {}), portraits, rate),
        score="auc",
        cost=0.35 * spec.views * len(portraits) / batch_size,
        prefers_last=len(portraits.people.groups) < _ENOUGH_TO_CHOOSE,
    )


def _store(embedder: Embedder, folder: Path) -> None:
    if embedder.typical:
        with drafted(folder / typicality.FILE) as draft:
            embedder.typical.save(draft)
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
    embedder.typical = None if embedder.spec.is_robust else fit_typical(portraits)
    if out:
        copy_run(run.folder, Path(out))
    _store(embedder, Path(out or run))
    return {"images": len(portraits), "people": len(portraits.people.groups), **measured}
