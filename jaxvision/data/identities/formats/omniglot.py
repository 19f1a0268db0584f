"""Omniglot's one-shot runs: folders whose `class_labels.txt` pairs each query with its answer."""

from pathlib import PurePosixPath

import numpy as np

from jaxvision.data.identities import Face, People, Trial
from jaxvision.data.identities.formats import face_of
from jaxvision.data.identities.formats.lfw import list_rows
from jaxvision.data.io.archives import Files
from jaxvision.data.io.folders import portable
from jaxvision.errors import UserError

_LABELS = "class_labels.txt"


def _find(files: Files, run: PurePosixPath, reference: str, where: str) -> PurePosixPath:
    """The paths start with the run's folder, which may since have been renamed."""
    place = run.joinpath(*portable(reference).parts[-2:])
    if str(place) not in files:
        raise UserError(f"{where}: its image {reference} is missing")
    return place


def _read_run(files: Files, run: PurePosixPath) -> tuple[list[Face], list[Face]]:
    """The answers and the queries. A class is named after its answer."""
    answers, queries = {}, []
    for where, cells in list_rows(files[str(run / _LABELS)]):
        if len(cells) != 2:
            raise UserError(f"{where}: expected a test image and its training image")
        query, answer = (_find(files, run, cell, where) for cell in cells)
        answers[answer] = face_of(str(answer), files[str(answer)])
        queries.append(face_of(str(answer), files[str(query)]))
    if not queries:
        raise UserError(f"{files[str(run / _LABELS)]}: the run has no trials")
    return [answers[place] for place in sorted(answers)], queries


def take_runs(files: Files) -> tuple[People, Files]:
    """The runs as people with trials, and the files that belong to no run."""
    lists = (PurePosixPath(place) for place in files if place.endswith(_LABELS))
    runs = sorted(place.parent for place in lists if place.name == _LABELS)
    faces: list[Face] = []
    trials = []
    for run in runs:
        answers, queries = _read_run(files, run)
        indices = len(faces) + np.arange(len(answers) + len(queries))
        trials.append(Trial(indices[: len(answers)], indices[len(answers) :]))
        faces += answers + queries
    if inside := tuple(f"{run}/" if run.parts else "" for run in runs):
        files = {place: file for place, file in files.items() if not place.startswith(inside)}
    return People(faces, trials=trials), files
