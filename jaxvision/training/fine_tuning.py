"""Which weights `--init` takes from an earlier run.

A plan names its `classes`. If that is not a field, the plan has `with_one_more_class()` too.
"""

import dataclasses
from pathlib import Path
from typing import Any

from flax import nnx

from jaxvision.run import Run
from jaxvision.training.checkpoints import shapes_of, take_weights_that_fit


def _has_same_classes(run: Run, earlier: Run) -> bool:
    if run.data_fingerprint and run.data_fingerprint == earlier.data_fingerprint:
        return True
    plans = run.settled, earlier.read_plan(type(run.settled))
    own, theirs = (getattr(plan, "classes", None) for plan in plans)
    return own is not None and own == theirs


def _class_layers(plan: Any, model: nnx.Module) -> set[str]:
    """The arrays whose shape would change with another class."""
    if hasattr(plan, "with_one_more_class"):
        wider = plan.with_one_more_class()
    elif hasattr(plan, "classes"):
        wider = dataclasses.replace(plan, classes=(*plan.classes, ""))
    else:
        return set()
    return {name for name, _ in shapes_of(model).items() - shapes_of(wider.build_model()).items()}


def inherit_weights(run: Run, earlier: Path, model: nnx.Module) -> tuple[int, int]:
    """As `take_weights_that_fit`, but a layer that was trained for other classes starts anew."""
    same = _has_same_classes(run, Run.open(earlier))
    return take_weights_that_fit(
        earlier, model, set() if same else _class_layers(run.settled, model)
    )
