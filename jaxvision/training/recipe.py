"""A training run as a value, and the one driver that runs it."""

import dataclasses
import math
import shutil
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import optax
from flax import nnx

from jaxvision.backend import describe_devices, on_cpu
from jaxvision.config.backbones import OWN_BACKBONE
from jaxvision.config.training import TrainConfig
from jaxvision.console import say
from jaxvision.errors import OUT_OF_MEMORY, UserError
from jaxvision.models.layers import blank, conv_blocks, freeze, require_paths
from jaxvision.run import Clock, Run
from jaxvision.training.budget import Budget
from jaxvision.training.checkpoints import best_figures, can_rebuild_best, saved
from jaxvision.training.distributed import is_first, is_same_everywhere, joined, on_first
from jaxvision.training.features import can_store, with_stored_features
from jaxvision.training.feeding import has_room
from jaxvision.training.first_steps import can_be_checked, refuse_other_training
from jaxvision.training.guards import locked, locked_together
from jaxvision.training.leakage import recording
from jaxvision.training.loop import NO_VALIDATION, Validation, fit, own_share
from jaxvision.training.optimizers import scale_by_path, warmup_then_decay
from jaxvision.training.saving import Checkpoints, resume
from jaxvision.training.spec import Spec
from jaxvision.training.state import TrainState, count_rows, init_state
from jaxvision.training.step import LossFn, Schedule, Step, check_batch_size, make_step

if TYPE_CHECKING:
    import grain

_TRAINING_SETTINGS = ("axis_name", "deterministic", "momentum", "use_running_average")
"""The attributes of Flax's layers that make no difference to a restored network."""

_PARTS = "batch_parts"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Recipe:
    """Everything that a run trains with. Change a part with `dataclasses.replace`.

    Making a recipe writes nothing, and training leaves it as it was. A path, as in `frozen`, is
    like "backbone.stages.0" or "*.bias", and covers all that lies below it.
    """

    config: TrainConfig
    """Says where the run goes, how long it is, and its seed."""
    spec: Spec
    """Lets `load` build the network again."""
    model: nnx.Module = dataclasses.field(repr=False)
    """The network with its first weights."""
    loss_fn: LossFn
    """`loss_fn(model, batch, keys, *constants)`, as `make_step` describes it."""
    optimizer: optax.GradientTransformation
    schedule: Schedule | None = warmup_then_decay
    """Scales the optimiser's updates. Give None with an optimiser that has its own schedule."""
    frozen: tuple[str, ...] = ()
    """The paths of what is not trained."""
    learning_rates: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """Factors on the learning rate, by path."""
    batches: "grain.MapDataset" = dataclasses.field(repr=False)
    steps_per_epoch: float
    validation: Validation = NO_VALIDATION
    starts_trained: bool = False
    """Whether the first weights compete for the best checkpoint, as they always do with `init`."""
    constants: tuple = dataclasses.field(default=(), repr=False)
    watch: Callable[[int, dict[str, Any]], None] | None = None
    """Sees the step and the metrics of all that is logged, and may raise to stop the run."""
    summary: str = ""
    """Printed before training."""
    summarized: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    """The fields as the summary describes them, so that training can name those replaced since."""
    closing_remark: Callable[[Path], str | None] = lambda folder: None
    """Printed after training, given the run folder."""
    training: Any = None
    """A dataclass of the derived settings that the parts were made with. A resume reuses it."""
    data_fingerprint: str | None = None
    record_images: Callable[[Path], None] | None = None
    """Writes the hashes of the data's images into the run folder, while training goes on."""
    extras: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    """Further JSON values for the run to store."""
    files: Mapping[str, Callable[[Path], object]] = dataclasses.field(default_factory=dict)
    """Further files or folders for the run to hold, each with the function that writes it."""


def _settings(layer: nnx.Module) -> dict[str, str]:
    """Gives a layer's plain attributes, such as its stride, with each function by its name."""
    return {
        name: getattr(value, "__qualname__", type(value).__name__)
        if callable(value)
        else str(value)
        for name, value in vars(layer).items()
        if not str(name).startswith("_") and name not in _TRAINING_SETTINGS
        if isinstance(value, int | float | str | tuple) or callable(value)
        if not isinstance(value, nnx.Module | nnx.Variable)
    }


def _layers(model: nnx.Module) -> dict[tuple, tuple]:
    """Describes a network's modules, in the same way whether or not its BatchNorm is folded."""
    foldable = {id(layer.norm) for _, layer in conv_blocks(model)}
    return {
        path: (type(layer), _settings(layer))
        for path, layer in nnx.iter_modules(model)
        if id(layer) not in foldable
    }


def _has_own_model(recipe: Recipe) -> bool:
    """Whether the network is another than `load` would build from the spec."""
    spec, model = recipe.spec, recipe.model
    backbone = None
    if getattr(spec, "backbone", None) == OWN_BACKBONE:
        found = (x for path, x in nnx.iter_modules(model) if path[-1:] == ("backbone",))
        backbone = next(found, None)
        if len(getattr(backbone, "channels", ())) != getattr(spec, "stages", None):
            return True
    with blank(True):
        return _layers(model) != _layers(spec.build_model(backbone=backbone))


def _open_run(recipe: Recipe, from_config: bool) -> Run:
    run = Run.for_training(recipe.config)
    # An attempt that failed before it trained anything does not say what this run will be.
    if not (run.finished or saved(run, "latest") or can_be_checked(run.folder)):
        run.from_config, run.own_model = from_config, not from_config and _has_own_model(recipe)
    run.use_network(recipe.spec, recipe.training)
    run.use_data(recipe.data_fingerprint)
    run.extras |= recipe.extras
    run.read_only = not is_first()
    if not is_same_everywhere([run.settings, run.network, run.training, run.data_fingerprint]):
        raise UserError(f"{run.folder}: the processes differ in their settings or their data")
    return run


def _optimizer(recipe: Recipe) -> optax.GradientTransformation:
    return scale_by_path(recipe.optimizer, recipe.learning_rates)


def _step(recipe: Recipe, devices: list | None = None) -> Step:
    options: dict = {"schedule": recipe.schedule, "constants": recipe.constants}
    return make_step(recipe.loss_fn, _optimizer(recipe), devices=devices, **options)


def state_and_step(recipe: Recipe) -> tuple[TrainState, Step]:
    """Gives the state before a recipe's first step, and its pmapped step."""
    model = nnx.clone(recipe.model)
    frozen = (recipe.frozen,) if isinstance(recipe.frozen, str) else recipe.frozen
    require_paths(model, frozen, "frozen")
    require_paths(model, recipe.learning_rates, "learning_rates")
    freeze(model, frozen)
    return init_state(model, _optimizer(recipe), seed=recipe.config.seed), _step(recipe)


def _write_files(recipe: Recipe, run: Run) -> None:
    """Writes the recipe's further files under draft names, so that a kill leaves none in half."""
    for name, write in recipe.files.items():
        if is_first() and not (run.folder / name).exists():
            shutil.rmtree(draft := run.folder / f".draft-{name}", ignore_errors=True)
            write(draft)
            draft.replace(run.folder / name)


def _budget(recipe: Recipe, run: Run, clock: Clock) -> Budget:
    config = recipe.config

    def store(steps: int) -> None:
        if run.steps is None:
            caveat = "" if config.epochs else ", at the speed so far"
            say(f"{steps} steps, about {steps / recipe.steps_per_epoch:.1f} epochs{caveat}")
        run.steps = steps
        run.save()

    if run.steps is None and config.epochs:
        store(math.ceil(config.epochs * recipe.steps_per_epoch))
    if run.steps is not None:
        return Budget(steps=run.steps)
    if run.earlier_ends and (end := run.earlier_ends[-1]).seconds and config.time_allowed:
        store(math.ceil(end.steps * config.time_allowed / end.seconds))
        left = config.time_allowed - end.seconds
        return Budget(steps=run.steps, seconds=left, clock=clock, on_change=store)
    return Budget(seconds=config.time_allowed, clock=clock, on_change=store)


def has_finished(run: Run) -> bool:
    """Whether a run needs no more training. If so, it tells the user."""
    if finished := run.finished and not can_rebuild_best(run.folder):
        say(run.finished_message())
    return finished


def _announce(recipe: Recipe) -> None:
    own = [name for name, part in recipe.summarized.items() if getattr(recipe, name) is not part]
    caveat = f"\n  with your own {', '.join(own)} in place of the task's" if own else ""
    say(f"{recipe.summary}{caveat}\nTraining on {describe_devices()}".lstrip())


def _in_parts(recipe: Recipe, parts: int) -> Recipe:
    from jaxvision.data.shares import in_parts  # Imports Grain.

    return dataclasses.replace(
        recipe,
        batches=in_parts(recipe.batches, parts),
        steps_per_epoch=recipe.steps_per_epoch * parts,
        validation=recipe.validation._replace(cost=recipe.validation.cost * parts),
    )


def _fitted_to_memory(recipe: Recipe, size: int, run: Run, state: TrainState, step: Step) -> Recipe:
    """Halves a derived batch until a step fits on the devices. A resume keeps what was found."""
    parts = run.extras.get(_PARTS, 1)
    is_new = not on_cpu() and on_first(lambda: run.steps is None)
    trial = _step(recipe, jax.local_devices()) if is_new and jax.process_count() > 1 else step
    while is_new and not has_room(state, trial, own_share(_in_parts(recipe, parts).batches)):
        if recipe.config.batch_size or size % (2 * parts * jax.device_count()):
            raise UserError(f"a batch of {size // parts} does not fit: {OUT_OF_MEMORY}")
        run.extras[_PARTS] = parts = 2 * parts
    if parts > 1:
        say(f"A batch of {size} does not fit on the devices, so each step takes {size // parts}.")
    return _in_parts(recipe, parts) if parts > 1 else recipe


def _train(recipe: Recipe, clock: Clock, from_config: bool) -> None:
    run, batch_size = _open_run(recipe, from_config), count_rows(recipe.batches[0])
    check_batch_size(batch_size, jax.device_count())
    state, step = state_and_step(recipe)
    if stores := can_store(recipe.loss_fn, state):
        with locked_together(run.folder):
            _announce(recipe)
            # A resumed command has its frozen weights only in its checkpoint.
            recipe = with_stored_features(recipe, resume(run.folder, state).model(), run, clock)
        step = _step(recipe)
    recipe = _fitted_to_memory(recipe, batch_size, run, state, step)
    batches = recipe.batches
    # If configs alone made both the run and the recipe, their equal settings are proof enough.
    if not (from_config and run.from_config):
        refuse_other_training(run.folder, state, step, own_share(batches))
    if has_finished(run):
        return
    with locked_together(run.folder):
        run.save()
        _write_files(recipe, run)
        if not stores:
            _announce(recipe)
        start = run.earlier_ends[-1].steps if run.earlier_ends else 0
        validation = recipe.validation._replace(start=start)
        options: dict = {"validation": validation, "watch": recipe.watch, "checked": True}
        budget = _budget(recipe, run, clock)
        fine_tunes = recipe.starts_trained or bool(recipe.config.init)
        with recording(recipe.record_images if is_first() else None, run.folder):
            fit(
                state,
                step,
                batches,
                folder=run.folder,
                budget=budget,
                validate_start=fine_tunes,
                **options,
            )
        run.finished = True
        run.save()
    best = best_figures(run)["step"]
    origin = f"from step {best}" if best else "the start, as training did not improve on it"
    say(f"Finished {run.folder} in {clock.elapsed:.0f} s. The best checkpoint is {origin}.")
    if remark := recipe.closing_remark(run.folder):
        say(remark)


def train(recipe: Recipe, clock: Clock | None = None, *, from_config: bool = False) -> None:
    """Trains a recipe into its config's `out`, or resumes it there.

    `from_config` says that the recipe is just what its task made of the config.
    """
    recipe.config.check()
    with joined(recipe.config):
        _train(recipe, clock or Clock(), from_config)


def save_imported(run: Run, model: nnx.Module, figures: dict[str, Any]) -> None:
    """Writes a finished run whose best checkpoint is a model that was trained elsewhere."""
    with locked(run.folder):
        if saved(run, "best") or saved(run, "latest"):
            raise UserError(f"{run.folder}: already holds a model; choose another --out")
        draft = run.folder / ".draft"  # Hidden, so that after a kill the folder counts as empty.
        shutil.rmtree(draft, ignore_errors=True)
        with closing(Checkpoints(draft)) as checkpoints:
            checkpoints.save_best(0, model, figures)
        (draft / "checkpoints").rename(run.folder / "checkpoints")
        draft.rmdir()
        run.steps, run.finished = 0, True
        run.save()
