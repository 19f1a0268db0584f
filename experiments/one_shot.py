"""One-shot learning of characters from its parts, on one page. Try a loss of your own in `loss_fn`.

    python -m experiments.one_shot OMNIGLOT [--steps N] [--quick]

Its 300 steps take about half a minute on two CPU cores, and score 0.86 on the 20-way runs.
"""

from functools import partial

import jax
import numpy as np
import optax
import tyro
from flax import nnx
from jaxtyping import Array

from jaxvision import data, losses, metrics, models, ops, training
from jaxvision.console import track
from jaxvision.data.identities.batches import LabelledImages
from jaxvision.data.identities.drawings import read_drawing
from jaxvision.faces.protocols import draw_trials
from jaxvision.models.faces.siamese import Siamese

SIDE = 48
WOBBLE = data.Augmentation(flip=False, scale=0.15, stretch=0.3, shift=0.06, rotation=15, colour=0)


def loss_fn(model: Siamese, batch: LabelledImages, keys: Array) -> Array:
    images, _ = data.augment_images(keys, batch.images, settings=WOBBLE)
    # Triplets are mined from all devices' embeddings, so their number does not change the update.
    own = model(images), batch.labels
    embeddings, labels = jax.lax.all_gather(own, training.DEVICE_AXIS, tiled=True)
    return losses.mined_triplet_loss(embeddings, labels, mining="semi_hard", margin=0.3)


def one_shot_accuracy(model: Siamese, drawings: data.Portraits) -> float:
    embed, labels, right = nnx.jit(Siamese.__call__), drawings.people.labels, []
    batches = data.batches_in_order(drawings, 128)
    embeddings = np.concatenate([embed(model, images) for _, images in batches])
    for enrolled, queries in drawings.people.trials or draw_trials(drawings.people):
        distances = ops.pairwise_squared_distances(embeddings[queries], embeddings[enrolled])
        right += list(metrics.nearest_is_right(distances, labels[queries], labels[enrolled]))
    return float(np.mean(right))


def main(source: str, /, steps: int = 300, quick: bool = False) -> None:
    steps, people = (3, 4) if quick else (steps, 32)
    splits, prepare = data.PeopleSplits(source), partial(read_drawing, side=SIDE)
    train, test = (data.Portraits(splits.read(name), prepare) for name in ("train", "test"))
    # Each turn and mirror image of a character is one more character to learn from.
    batches = data.people_batches(train, people=people, each=4, orientations=8, seed=0)

    rngs = nnx.Rngs(0)
    model = Siamese(models.Backbone("tiny", stages=3, rngs=rngs), SIDE, rngs=rngs)
    schedule = optax.warmup_cosine_decay_schedule(0, 4e-3, steps // 20, steps)
    optimizer = optax.adamw(schedule, weight_decay=0.05)
    state, step = training.init_state(model, optimizer), training.make_step(loss_fn, optimizer)
    for index in track(range(steps), "Training", steps):
        state, _ = step(state, batches[index])
    print(f"one-shot accuracy {one_shot_accuracy(state.model(), test):.3f}")


if __name__ == "__main__":
    tyro.cli(main)
