"""YOLO from its parts, on one page. Copy this file to try a loss of your own in `loss_fn`.

    python -m experiments.yolo [--source DATA] [--steps N] [--quick]

On two CPU cores it takes about a minute, and reaches a validation AP50 of about 0.98.
"""

import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro
from flax import nnx
from jaxtyping import Array

from jaxvision import data, losses, models, ops, training
from jaxvision.detection.evaluation import detect_dataset
from jaxvision.detection.predictor import Detector
from jaxvision.detection.scoring import score_detections


def fit_anchors(examples: data.Canvases, count: int) -> np.ndarray:
    boxes = [examples.letterbox(i).to_canvas(e.boxes) for i, e in enumerate(examples.dataset)]
    sizes = ops.box_sizes(np.concatenate(boxes))
    return np.asarray(ops.fit_anchors(jax.random.key(0), sizes, count=count))


def build_model(num_classes: int, anchors: np.ndarray) -> models.Yolo:
    rngs = nnx.Rngs(0)
    backbone = models.Backbone("tiny", stages=3, rngs=rngs)
    return models.Yolo(backbone, num_classes, anchors[None], strides=(16,), width=64, rngs=rngs)


def loss_fn(model: models.Yolo, batch: data.Batch, keys: Array) -> tuple[Array, dict]:
    images, boxes, labels, _ = data.augment(keys, batch, settings=data.Augmentation())
    grid = model.grid(images)
    owners = ops.assign_nearby(grid, boxes, labels)
    targets = ops.encode_slots(grid, boxes, labels, owners, num_classes=model.num_classes)
    terms = losses.yolo_loss(model(images), targets)
    # The count is shared among the devices, so that their number does not change the update.
    positives = jnp.maximum(training.device_mean(targets[..., 0].sum(axis=-1).mean()), 1)
    parts = {name: term.mean() / positives for name, term in terms._asdict().items()}
    return sum(parts.values()), parts


def main(
    source: str = "synthetic",
    out: Path | None = None,
    steps: int = 600,
    quick: bool = False,
) -> None:
    # A new folder each time, because `fit` would resume an old one and skip your new loss.
    out = out or Path("runs", time.strftime("yolo-%Y%m%d-%H%M%S"))
    canvas, steps = ((64, 96), 4) if quick else ((192, 256), steps)
    train, val = data.Splits(source).for_training()
    examples = data.Canvases(train, canvas)
    anchors = fit_anchors(examples, count=3)

    schedule = optax.warmup_cosine_decay_schedule(0, 5e-3, steps // 20, steps)
    optimizer = optax.adamw(schedule, weight_decay=0.05)
    state = training.init_state(build_model(len(train.classes), anchors), optimizer)
    step = training.make_step(loss_fn, optimizer)
    batches = data.shuffled_batches(examples, 4 * jax.local_device_count(), seed=0)
    training.fit(state, step, batches, folder=out, budget=training.Budget(steps=steps))

    restored = training.restore(out, build_model(len(train.classes), anchors))
    found = detect_dataset(Detector(restored, train.classes, canvas), val)
    figures = score_detections(val, found).figures
    print(f"validation AP {figures['ap']:.3f}, AP50 {figures['ap50']:.3f}")


if __name__ == "__main__":
    tyro.cli(main)
