"""Training a finished run further, and how often a run validates."""

import dataclasses

import numpy as np
import optax
import pytest
from flax import nnx

from jaxvision import UserError, data, training
from jaxvision.config import YoloConfig
from jaxvision.run import Clock, Run
from jaxvision.training.budget import count_validations
from jaxvision.training.checkpoints import best_figures


@dataclasses.dataclass(frozen=True, kw_only=True)
class Line(training.Spec):
    def build(self, backbone, rngs):
        return nnx.Linear(1, 1, rngs=rngs)

    def predictor(self, model, metrics):
        return model


class Ticking(Clock):
    """Each look at it takes half a second."""

    looks = 0

    @property
    def elapsed(self):
        self.looks += 1
        return self.looks / 2


def loss_fn(model, batch, keys):
    return ((model(batch) - 2 * batch) ** 2).mean()


def train(folder, score, clock=None, **length):
    """Trains a line for 10 steps an epoch, with validations that all give `score`."""
    recipe = training.Recipe(
        config=YoloConfig(out=folder, **length),
        spec=Line(),
        model=Line().build_model(),
        loss_fn=loss_fn,
        optimizer=optax.sgd(0.01),
        batches=data.shuffled_batches(np.ones((40, 1), np.float32), 4, seed=0),
        steps_per_epoch=10,
        validation=training.Validation(lambda model: {"ap": score}, "ap", cost=100, images=4),
    )
    training.train(recipe, clock)
    return Run.open(folder)


def test_more_epochs_go_on_from_the_end_and_the_best_stays_until_it_is_matched(tmp_path, capsys):
    train(tmp_path, 0.5, epochs=1)
    run = train(tmp_path, 0.49, epochs=3)  # Within one run, so small a fall would count as noise.
    assert "from step 10" in capsys.readouterr().err
    assert (run.steps, run.finished, best_figures(run)["step"]) == (30, True, 10)
    assert best_figures(train(tmp_path, 0.6, epochs=4))["step"] == 40
    log = training.read_log(tmp_path)
    assert [row["step"] for row in log if row["split"] == "val"] == [10, 30, 40]
    losses = [row["loss"] for row in log if row["split"] == "train"]
    assert losses == sorted(set(losses), reverse=True)

    train(tmp_path, 0.7, epochs=4)
    assert "A larger --epochs trains it further" in capsys.readouterr().err
    for changed in ({"epochs": 2}, {"seconds": 900}, {"epochs": 5, "seed": 1}):
        with pytest.raises(UserError, match="other settings"):
            train(tmp_path, 0.7, **changed)
    assert Run.open(tmp_path).settings["epochs"] == 4


def test_more_seconds_add_the_difference_and_keep_the_first_plan(tmp_path):
    first = train(tmp_path, 0.5, Ticking(), seconds=3).steps
    run = train(tmp_path, 0.6, clock := Ticking(), seconds=9)
    assert run.finished and best_figures(run)["step"] == run.steps > first
    assert clock.looks / 2 < 6
    assert run.as_first_planned(YoloConfig(out=tmp_path, seconds=9)).seconds == 3


def test_a_run_validates_often_enough_for_a_curve_but_mostly_trains():
    assert [count_validations(steps, 27) for steps in (12, 257, 1000, 10**5)] == [1, 3, 4, 10]
