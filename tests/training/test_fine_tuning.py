import dataclasses
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

from jaxvision import UserError, training
from jaxvision.config.detection import YoloConfig
from jaxvision.config.style import StyleConfig
from jaxvision.run import Run
from jaxvision.training.fine_tuning import inherit_weights


@dataclasses.dataclass(frozen=True)
class Plan:
    classes: tuple[str, ...]

    def build_model(self, seed=0):
        rngs = nnx.Rngs(seed)
        return nnx.Sequential(
            nnx.Linear(2, 2, rngs=rngs), nnx.Linear(2, len(self.classes), rngs=rngs)
        )


@pytest.mark.parametrize(("classes", "kept"), [(("cat", "dog"), True), (("dog", "cat"), False)])
def test_the_last_layer_is_kept_only_for_the_same_classes(tmp_path, classes, kept):
    earlier, run = Run.new(tmp_path / "earlier", "toy"), Run.new(tmp_path / "run", "toy")
    earlier.set_plan(plan := Plan(("cat", "dog")))
    training.save_imported(earlier, trained := plan.build_model(seed=1), {})
    run.settled = Plan(classes)
    inherit_weights(run, earlier.folder, model := run.settled.build_model())
    pairs = zip(model.layers, trained.layers, strict=True)
    assert [np.array_equal(a.kernel[...], b.kernel[...]) for a, b in pairs] == [True, kept]


def test_weights_go_with_init_only_where_they_are_not_trained():
    options = {"data": "synthetic", "out": Path(), "init": Path(), "weights": Path("w")}
    StyleConfig(style=(Path(),), **options).check()
    with pytest.raises(UserError, match="--weights must be left out with --init"):
        YoloConfig(**options).check()
