"""Landmarks from their parts, on one page: network, loss, Optax and the pmapped step.

    python -m experiments.landmarks [--source DATA] [--images FOLDER_OR_ZIP] [--steps N] [--quick]

On two CPU cores it takes about 20 s, and reaches a validation NME of about 0.09.
"""

from pathlib import Path

import jax.numpy as jnp
import optax
import tyro
from flax import nnx
from jaxtyping import Array

from jaxvision import data, losses, models, training
from jaxvision.landmarks import Landmarker
from jaxvision.landmarks.evaluation import HeldOut
from jaxvision.landmarks.schema import measure_schema
from jaxvision.models.locator import LandmarkNet


def main(
    source: str = "synthetic", images: Path | None = None, steps: int = 300, quick: bool = False
) -> None:
    side, stages, steps = (32, 2, 10) if quick else (64, 3, steps)
    train, val = data.SubjectSplits(source, images).for_training()
    if quick:
        train, val = train[:64], val[:16]
    anatomy, canvas = measure_schema(train, source), (side, side)
    examples = data.PointCanvases(train, canvas)
    backgrounds = data.Backgrounds(train.examples(), train.sizes(), canvas)
    batches = backgrounds.mixed_into(examples, examples.blank(), 16, seed=0)

    def loss_fn(model: LandmarkNet, batch: data.PointBatch, keys: Array) -> Array:
        settings = data.Augmentation(rotation=20)
        images, points, labelled = data.augment_points(
            keys, batch, mirror=anatomy.mirror, settings=settings
        )
        present = labelled.any(axis=1).astype(jnp.float32)
        targets = jnp.column_stack([present, points.reshape(len(points), -1) / side])
        return losses.landmark_loss(model(images), targets, labelled, point_weight=15).mean()

    rngs = nnx.Rngs(0)
    model = LandmarkNet(
        models.Backbone("tiny", stages=stages, rngs=rngs), len(train.names), rngs=rngs
    )
    optimizer = optax.adamw(optax.warmup_cosine_decay_schedule(0, 1e-2, steps // 10, steps))
    state, step = training.init_state(model, optimizer), training.make_step(loss_fn, optimizer)
    for index in range(steps):
        state, metrics = step(state, batches[index])
        if index % 100 == 0:
            print(f"step {index}: loss {metrics['loss']:.3f}")

    figures, *_ = HeldOut(val, canvas).measure(Landmarker(state.model(), anatomy, canvas))
    print(f"validation NME {figures['nme']:.3f}, presence {figures['presence_accuracy']:.3f}")


if __name__ == "__main__":
    tyro.cli(main)
