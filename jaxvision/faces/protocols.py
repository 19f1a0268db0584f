"""The pairs, trials and galleries that people are tested on, where the source prescribes none."""

import numpy as np

from jaxvision import ops
from jaxvision.data.identities import People, Trial, in_fixed_order

_MAX_PAIRS = 3000
_WAYS, _TRIALS = 20, 200
_MAX_GALLERY, _MAX_STRANGERS, _QUERIES_EACH = 1000, 5000, 10


def _with_several_images(people: People) -> list[list[int]]:
    groups = (people.groups[name] for name in in_fixed_order(people.groups))
    return [group for group in groups if len(group) > 1]


def every_pair(embeddings: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance of every two images, and whether they show one person."""
    first, second = np.triu_indices(len(labels), 1)
    distances = np.asarray(ops.pairwise_squared_distances(embeddings, embeddings))
    return distances[first, second], labels[first] == labels[second]


def _pairs_within_trials(people: People) -> np.ndarray:
    """Each query with its answer and with another one of its own trial."""
    rng, same, different = np.random.default_rng(0), [], []
    for enrolled, queries in people.trials:
        for query in queries:
            is_answer = people.labels[enrolled] == people.labels[query]
            same.append((query, enrolled[is_answer][0]))
            different += [(query, other) for other in rng.permutation(enrolled[~is_answer])[:1]]
    return np.array(same + different)


def draw_pairs(people: People) -> np.ndarray:
    """As many same as different pairs `[pairs, 2]`, drawn person by person as LFW's were."""
    if people.trials:
        return _pairs_within_trials(people)
    rng, everyone = np.random.default_rng(0), list(people.groups.values())
    several = _with_several_images(people)
    draws = (several[index % len(several)] for index in range(_MAX_PAIRS))
    same = list(dict.fromkeys(tuple(sorted(rng.choice(g, 2, replace=False))) for g in draws))
    different = [
        tuple(rng.choice(everyone[index]) for index in rng.choice(len(everyone), 2, replace=False))
        for _ in same
    ]
    return np.array(same + different)


def draw_trials(people: People) -> list[Trial]:
    """Trials of twenty people, or all there are, with one image enrolled and one to name."""
    rng, several = np.random.default_rng(0), _with_several_images(people)

    def trial() -> Trial:
        chosen = rng.permutation(len(several))[:_WAYS]
        return Trial(*np.transpose([rng.choice(several[i], 2, replace=False) for i in chosen]))

    return [trial() for _ in range(_TRIALS)]


def open_set_trial(people: People) -> Trial:
    """Half of those with several images enrol their first. Everyone else is a stranger."""
    enrolled = _with_several_images(people)[::2][:_MAX_GALLERY]
    firsts = [group[0] for group in enrolled]
    known = [index for group in enrolled for index in group[1 : 1 + _QUERIES_EACH]]
    others = (group for group in people.groups.values() if group[0] not in firsts)
    strangers = [index for group in others for index in group[:_QUERIES_EACH]]
    return Trial(np.array(firsts), np.array(known + strangers[:_MAX_STRANGERS]))
