"""`fit` for a command's run folder, which also has a `config.json`."""

import math
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
from flax import nnx

from jaxvision.backend import describe_devices
from jaxvision.config.training import TrainConfig
from jaxvision.console import say
from jaxvision.errors import UserError
from jaxvision.models import pretrained_weights
from jaxvision.run import Clock, Run
from jaxvision.training.budget import Budget
from jaxvision.training.checkpoints import best_figures, saved
from jaxvision.training.distributed import is_same_everywhere
from jaxvision.training.fine_tuning import inherit_weights
from jaxvision.training.guards import locked, locked_together
from jaxvision.training.loop import Validation, fit
from jaxvision.training.optimizers import default_optimizer, warmup_then_decay
from jaxvision.training.saving import Checkpoints
from jaxvision.training.state import init_state
from jaxvision.training.step import LossFn, check_batch_size, make_step

if TYPE_CHECKING:
    import grain


def backbone_weights(config: TrainConfig, backbone: str, clock: Clock) -> Path | None:
    """The file that a backbone starts from. Its first download does not count on the clock."""
    if config.init or saved(config.out, "latest"):
        return None  # A checkpoint brings every weight.
    with clock.paused():
        return config.weights or pretrained_weights(backbone)


def save_imported(run: Run, model: nnx.Module, figures: dict[str, Any]) -> None:
    """Writes a finished run whose best checkpoint is a model that was trained elsewhere."""
    with locked(run.folder):
        if saved(run.folder, "best") or saved(run.folder, "latest"):
            raise UserError(f"{run.folder}: already holds a model; choose another --out")
        draft = run.folder / ".draft"  # Hidden, so that after a kill the folder counts as empty.
        shutil.rmtree(draft, ignore_errors=True)
        with closing(Checkpoints(draft)) as checkpoints:
            checkpoints.save_if_best(0, model, figures)
        (draft / "checkpoints").rename(run.folder / "checkpoints")
        draft.rmdir()
        run.steps, run.finished = 0, True
        run.save()


def _budget(run: Run, config: TrainConfig, clock: Clock, steps_per_epoch: float) -> Budget:
    def store(steps: int) -> None:
        if run.steps is None:
            caveat = "" if config.epochs else ", at the speed so far"
            say(f"{steps} steps, about {steps / steps_per_epoch:.1f} epochs{caveat}")
        run.steps = steps
        run.save()

    if run.steps is None and config.epochs:
        store(math.ceil(config.epochs * steps_per_epoch))
    if run.steps is not None:
        return Budget(steps=run.steps)
    return Budget(seconds=config.time_allowed, clock=clock, on_change=store)


def fit_run(
    run: Run,
    config: TrainConfig,
    clock: Clock,
    *,
    summary: str,
    model: nnx.Module,
    loss_fn: LossFn,
    learning_rate: float,
    batches: "grain.MapDataset",
    steps_per_epoch: float,
    validation: Validation,
    constants: tuple = (),
    watch: Callable[[int, dict[str, Any]], None] | None = None,
) -> None:
    """Trains with the default optimiser for the config's seconds or epochs.

    This is the first that writes to the folder, and it prints `summary` once nothing is amiss.
    """
    check_batch_size(len(jax.tree.leaves(batches[0])[0]), jax.device_count())
    if not is_same_everywhere([run.settings, run.plan, run.data_fingerprint]):
        raise UserError(f"{run.folder}: the processes differ in their settings or their data")
    if config.init and not saved(run.folder, "latest"):
        taken, arrays = inherit_weights(run, config.init, model)
        summary += f"\n  {taken} of the {arrays} arrays of weights come from {config.init}"
    optimizer = default_optimizer(learning_rate)
    state = init_state(model, optimizer, seed=config.seed)
    step = make_step(loss_fn, optimizer, schedule=warmup_then_decay, constants=constants)
    with locked_together(run.folder):
        run.save()
        say(f"{summary}\nTraining on {describe_devices()}")
        budget = _budget(run, config, clock, steps_per_epoch)
        fit(
            state,
            step,
            batches,
            folder=run.folder,
            budget=budget,
            validation=validation,
            watch=watch,
        )
        run.finished = True
        run.save()
    best = best_figures(run.folder)["step"]
    say(f"Finished {run.folder} in {clock.elapsed:.0f} s. The best checkpoint is from step {best}.")
