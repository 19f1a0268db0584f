"""The objective on held-out photographs: `jaxvision evaluate`, and validation during training."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxvision import data
from jaxvision.models.style import Painter
from jaxvision.models.vgg import load_vgg
from jaxvision.run import Run
from jaxvision.style.objective import Costs, Objective, make_objective
from jaxvision.style.one_pass.photographs import Squares
from jaxvision.style.one_pass.plan import StylePlan
from jaxvision.style.one_pass.predictor import OnePassStylizer


@jax.jit
def _costs(objective: Objective, model: Painter | None, photographs: Array) -> Costs:
    pictures = photographs if model is None else model(photographs)
    return objective(pictures, objective.content_of(photographs))


def mean_costs(
    objective: Objective, squares: Squares, batch_size: int, model: Painter | None
) -> dict[str, float]:
    """The costs of the model's images, or without a model those of the plain photographs."""
    costs = [
        np.asarray(jax.device_get(_costs(objective, model, batch)))[:, : len(indices)]
        for indices, batch in data.batches_in_order(squares, batch_size)
    ]
    total, content, style = np.concatenate(costs, axis=1).mean(axis=1).tolist()
    return {"loss": total, "content": content, "style": style}


def evaluate(
    stylizer: OnePassStylizer, run: Run, source: str | None, split: str | None
) -> dict[str, Any]:
    plan = run.read_plan(StylePlan)
    splits = data.Splits(run.source(source), need_labels=False)
    split, dataset = splits.for_evaluation(split, trained_on=run.is_own_data(source))
    vgg = load_vgg(plan.objective.backbone, plan.objective.layers, weights=run.settings["weights"])
    paintings = [data.read_image(path) for path in plan.painting_files(run.folder)]
    objective = make_objective(plan.objective, vgg, paintings, plan.image_size)
    squares = Squares(dataset, plan.image_size)
    painted, plain = (
        mean_costs(objective, squares, plan.batch_size, m) for m in (stylizer.model, None)
    )
    return {
        "split": split,
        "images": len(dataset),
        "objective": painted["loss"],
        "content": painted["content"],
        "style": painted["style"],
        "photograph_objective": plain["loss"],
    }
