"""The derived objective keeps the photograph's layout, and given values mean what they say."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

from jaxvision import data
from jaxvision.config.style import ObjectiveConfig, StylizeConfig
from jaxvision.models import load_vgg
from jaxvision.style import Stylizer, make_objective
from jaxvision.style.images import has_layout_of, resize
from tests.marks import slow_unless

FIVE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
STANDARD = ObjectiveConfig(
    alpha=1, beta=100, smoothness=0, layout=0, content_layers=("relu4_2",), style_layers=FIVE_LAYERS
)


def likeness(*images):
    """The correlation of two images' blurred luminance."""
    blurred = (Image.fromarray(x).convert("L").resize((16, 12), Image.BILINEAR) for x in images)
    return np.corrcoef(*(np.ravel(x) for x in blurred))[0, 1]


@pytest.mark.parametrize("side", [256, 300, 512, 4000])
def test_from_256_pixels_up_the_default_is_the_standard_objective(side):
    assert StylizeConfig().objective_at(side) == STANDARD


@pytest.mark.parametrize("given", [{"beta": 100}, {"beta": 0}, {"alpha": 10}])
@pytest.mark.parametrize(("side", "start"), [(100, "content"), (512, "noise")])
def test_a_given_weight_is_one_of_the_standard_objective(given, side, start):
    derived = StylizeConfig(start=start, **given).objective_at(side)
    assert derived == dataclasses.replace(STANDARD, **given)


def test_given_layers_stay_while_the_balance_is_derived():
    config = StylizeConfig(content_layers=("relu2_2",), layer_weights=(1, 2, 3, 4, 5), layout=0)
    derived = config.objective_at(100)
    assert (derived.content_layers, derived.style_layers) == (("relu2_2",), FIVE_LAYERS)
    assert derived.layout == 0 < derived.beta < 100


def test_a_bold_painting_lowers_only_a_derived_beta(stripes, monkeypatch):
    monkeypatch.setattr("jaxvision.style.objective._USUAL_GRAM", 1e-12)
    vgg = load_vgg("tiny", FIVE_LAYERS)

    def beta(painting, **given):
        return make_objective(StylizeConfig(**given), vgg, [painting], 32).beta

    assert beta(stripes) < beta(stripes // 4 + 96) / 2
    assert beta(stripes, beta=7) == 7


def test_a_preview_has_the_layout_and_another_scene_has_not(scenes, stripes):
    preview = resize(scenes[0] // 2 + stripes // 8, (48, 64))
    assert has_layout_of(scenes[0], preview)
    assert not any(has_layout_of(scenes[0], x) for x in (stripes, scenes[1], 0 * stripes))


@pytest.mark.parametrize("start", ["noise", "painting.png"])
@pytest.mark.parametrize("optimizer", slow_unless(["adam", "lbfgs", "sgd"], "sgd"))
def test_any_start_and_optimiser_come_to_the_layout(folder, scenes, stripes, start, optimizer):
    config = StylizeConfig(backbone="tiny", start=start, optimizer=optimizer)
    assert likeness(Stylizer(stripes, config)(scenes[0]), scenes[0]) > 0.7


@pytest.mark.slow
def test_a_small_image_from_noise_shows_the_photograph_in_the_paintings_style(real_data):
    photograph = data.read_image(real_data / "style_transfer/content/golden_gate.jpg")
    painting = data.read_image(real_data / "style_transfer/style/the_scream.jpg")
    config = StylizeConfig(size=96, start="noise", optimizer="sgd", steps=30)
    image = Stylizer(painting, config)(photograph)
    assert likeness(image, photograph) > 0.8
    red, _, blue = image.mean(axis=(0, 1))
    assert red > blue + 20  # As in the painting. The noise is grey, and the photograph blue.
