"""The toy regression as a task. As a script it is the command line, with `train toy` added.

It notes which examples it reads and each validation in the folder $TOY_NOTES, and sends itself
the signal $TOY_SIGNAL on logging step $TOY_STEP. With $TOY_ROOM it is on an accelerator, which has
memory for that many examples.
"""

import dataclasses
import os
import signal
import threading
from pathlib import Path

import jax

from jaxvision import backend, cli, data, tasks, training
from jaxvision.config.training import TrainConfig
from tests.training import toy


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToyConfig(TrainConfig):
    """Train a toy."""

    TASK = "toy"


TASK = tasks.Task(ToyConfig, "tests.training.toy_task")


def note(name, text):
    if "TOY_NOTES" in os.environ:
        with Path(os.environ["TOY_NOTES"], name).open("a") as file:
            print(text, file=file)


class Examples:
    def __init__(self, reader):
        self.reader = reader

    def __len__(self):
        return len(toy.EXAMPLES)

    def __getitem__(self, index):
        note(f"read-{self.reader}", index)
        return toy.EXAMPLES[index]


def measure(model):
    note("validations", len(toy.EXAMPLES))
    return {"score": -float(((model(toy.EXAMPLES) - toy.EXAMPLES[:, :2]) ** 2).mean())}


def loss_in_little_room(model, batch, keys):
    if len(batch) > int(os.environ["TOY_ROOM"]):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
    return toy.loss_fn(model, batch, keys)


def watch(step, metrics):
    if str(step) == os.environ.get("TOY_STEP"):
        # A process that dies during a save leaves the other waiting for it, until JAX ends that.
        for thread in threading.enumerate():
            if thread.name == "save_finalize":
                thread.join()
        signal.raise_signal(signal.Signals[os.environ["TOY_SIGNAL"]])


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToySpec(training.Spec):
    def build(self, backbone, rngs):
        return toy.network()

    def predictor(self, model, metrics):
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class ToyTraining:
    learning_rate: float = 0.01


def make_recipe(request):
    config = request.config
    return request.recipe(
        *request.plan(ToySpec, ToyTraining, lambda: (ToySpec(), ToyTraining())),
        summary="A toy",
        loss_fn=loss_in_little_room if "TOY_ROOM" in os.environ else toy.loss_fn,
        batches=data.shuffled_batches(Examples(config.process_id), 8, seed=config.seed),
        steps_per_epoch=10,
        validation=training.Validation(measure, "score"),
        watch=watch,
    )


def main(arguments=None):
    tasks.TASKS["toy"] = TASK
    cli.main(arguments)


if __name__ == "__main__":
    from tests.training import toy_task

    if "TOY_ROOM" in os.environ:
        backend.platform = lambda: "gpu"
    toy_task.main()
