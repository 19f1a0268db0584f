"""`jaxvision evaluate` on faces: pairs, one-shot trials and identification."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxvision import metrics, ops
from jaxvision.console import say, track
from jaxvision.data import People, read_image
from jaxvision.data.identities import Trial
from jaxvision.data.io.outputs import write_image
from jaxvision.errors import UserError
from jaxvision.faces.calibration import Calibration
from jaxvision.faces.embedder import Embedder
from jaxvision.faces.leakage import leakage_of
from jaxvision.faces.protocols import draw_pairs, draw_trials, open_set_trial
from jaxvision.inference import Prepared
from jaxvision.run import Run
from jaxvision.threads import map_ahead

_WORST_OF_EACH_KIND = 8
_FARTHEST = np.float32(4)


class Embedded:
    """People together with their embeddings, and the scores that these earn.

    An image that was refused has an embedding of zeros, and is as far as can be from any other.
    """

    def __init__(self, people: People, embeddings: np.ndarray) -> None:
        self.people, self.embeddings = people, embeddings
        self.pairs = draw_pairs(people) if people.pairs is None else people.pairs
        self.refused = np.asarray(~embeddings.any(axis=1))
        distances = np.asarray(ops.squared_distances(*embeddings[self.pairs.T]))
        self.distances = np.where(self.refused[self.pairs].any(axis=1), _FARTHEST, distances)
        self.same = np.equal(*people.labels[self.pairs.T])

    def pair_scores(self, calibration: Calibration) -> dict[str, Any]:
        curve, rate = metrics.roc(self.distances, self.same), calibration.false_accept_rate
        folds = metrics.fold_accuracies(self.distances, self.same)
        accepted = self.distances <= calibration.threshold
        return {
            "pairs": len(self.pairs),
            "accuracy": float(folds.mean()),
            "accuracy_error": float(folds.std() / np.sqrt(max(len(folds) - 1, 1))),
            "auc": curve.auc(),
            "equal_error_rate": curve.equal_error_rate(),
            "false_accept_rate": rate,
            "true_accept_rate": curve.true_accepts_at(rate),
            "threshold": calibration.threshold,
            "true_accepts_at_threshold": float(accepted[self.same].mean()),
            "false_accepts_at_threshold": float(accepted[~self.same].mean()),
        }

    def _compare(self, trial: Trial) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        enrolled, queries = (self.embeddings[indices] for indices in trial)
        distances = np.asarray(ops.pairwise_squared_distances(queries, enrolled))
        refused = self.refused[trial.queries, None] | self.refused[trial.enrolled]
        distances = np.where(refused, _FARTHEST, distances)
        return distances, self.people.labels[trial.queries], self.people.labels[trial.enrolled]

    def one_shot_scores(self) -> dict[str, Any]:
        trials = self.people.trials or draw_trials(self.people)
        right = np.concatenate([metrics.nearest_is_right(*self._compare(t)) for t in trials])
        ways = min(len(trial.enrolled) for trial in trials)
        return {"one_shot_ways": ways, "one_shot_accuracy": float(right.mean())}

    def identification_scores(self, calibration: Calibration) -> dict[str, Any]:
        if self.people.trials:
            return {}  # Two trials may name one person differently, so they make no one gallery.
        distances, queries, gallery = self._compare(open_set_trial(self.people))
        right = metrics.nearest_is_right(distances, queries, gallery)[np.isin(queries, gallery)]
        threshold = calibration.threshold_for(len(gallery))
        open_set = metrics.open_set(distances, queries, gallery, threshold)
        return {
            "gallery_size": len(gallery),
            "rank1": float(right.mean()),
            "open_set_identified": open_set.identified,
            "open_set_false_accepts": open_set.false_accepts,
        }

    def worst_pairs(self) -> list[tuple[np.ndarray, np.ndarray, str]]:
        """The images of the farthest same pairs and the nearest different ones, with captions."""
        order = np.argsort(self.distances)
        kinds = {"same": order[self.same[order]][::-1], "different": order[~self.same[order]]}

        def image(pair: int, side: int) -> np.ndarray:
            return self.people.faces[self.pairs[pair, side]].read(read_image)

        return [
            (image(pair, 0), image(pair, 1), f"{kind}, {self.distances[pair]:.2f} apart")
            for kind, ranked in kinds.items()
            for pair in ranked[:_WORST_OF_EACH_KIND]
        ]


def _embed(embedder: Embedder, people: People) -> np.ndarray:
    """Embeds everyone's images, and gives zeros for those in which no face is found."""
    located = map_ahead(lambda face: face.read(embedder.locate), people.faces, embedder.depth)
    prepared = (Prepared(faces[0].pixels) if faces else UserError() for faces in located)
    rows = track(embedder.stream_prepared(prepared), "Evaluating", len(people))
    zeros = np.zeros(embedder.spec.output_size, np.float32)
    return np.stack([zeros if isinstance(row, UserError) else row for row in rows])


def _draw(folder: Path, embedded: Embedded, threshold: float) -> None:
    from jaxvision.plots import pairs  # Matplotlib loads slowly.

    pairs.draw_roc(folder / "roc.png", metrics.roc(embedded.distances, embedded.same))
    pairs.draw_histograms(folder / "distances.png", embedded.distances, embedded.same, threshold)
    write_image(folder / "worst_pairs.png", pairs.pair_sheet(embedded.worst_pairs()))
    say(f"Wrote roc.png, distances.png and worst_pairs.png to {folder}")


def evaluate(embedder: Embedder, run: Run, source: Any, split: str | None) -> dict[str, Any]:
    """Scores a split, and writes its images into the run."""
    calibration = embedder.require_calibration()
    leakage = leakage_of(run, embedder.spec, source)
    split, people, overlap = leakage.for_evaluation(split)
    people.require(2, leakage.splits.name, "evaluation")
    embedded = Embedded(people, _embed(embedder, people))
    if folder := run.evaluation_folder(source, split):
        _draw(folder, embedded, calibration.threshold)
    return {
        "split": split,
        "images": len(people),
        "people": len(people.groups),
        **overlap,
        **({"without_face": int(embedded.refused.sum())} if embedder.finder else {}),
        **embedded.pair_scores(calibration),
        **embedded.one_shot_scores(),
        **embedded.identification_scores(calibration),
    }
