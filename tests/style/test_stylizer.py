import jax
import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data, losses
from jaxvision.config.style import ObjectiveConfig, StylizeConfig
from jaxvision.models.vgg import load_vgg
from jaxvision.style import Stylizer, levels, make_objective
from jaxvision.style.images import resize, shape_at

costs_of = jax.jit(lambda objective, x, y: objective(x[None], objective.content_of(y[None])))


def tiny(**settings):
    return StylizeConfig(**{"backbone": "tiny", "steps": 40, "beta": 100} | settings)


def objective_for(*paintings, long_side=32, **settings):
    config = ObjectiveConfig(**{"backbone": "tiny"} | settings)
    return make_objective(config, load_vgg(config.backbone, config.layers), paintings, long_side)


def test_the_default_objective_is_the_peers(real_data):
    """The figure is what the PyTorch peer prints for the plain photograph."""
    folder = real_data / "style_transfer"
    photograph = resize(data.read_image(folder / "content/tubingen.jpg"), (192, 256))
    painting = data.read_image(folder / "style/starry_night.jpg")
    objective = objective_for(painting, long_side=256, backbone="vgg16")
    assert costs_of(objective, photograph, photograph).total.item() == pytest.approx(171.7744, 1e-5)


def test_each_weight_scales_its_own_term(scenes, stripes):
    plain = costs_of(objective_for(stripes), *scenes[:2])
    changed = objective_for(stripes, alpha=3, beta=50, smoothness=7, layer_weights=(2,) * 5)
    smoothness = 7 * losses.total_variation(scenes[0] / 255)
    expected = 3 * plain.content + 5 * plain.style + smoothness, 3 * plain.content, 5 * plain.style
    np.testing.assert_allclose(costs_of(changed, *scenes[:2]), expected, rtol=1e-5)


def test_a_painting_of_itself_costs_nothing_at_any_layers(stripes, scenes):
    objective = objective_for(
        stripes, content_layers=("relu1_1", "relu2_1"), style_layers=("relu2_1",)
    )
    assert costs_of(objective, stripes, stripes).total < 1e-6
    assert min(costs_of(objective, scenes[0], stripes)) > 0.01


def test_styles_blend_by_their_shares(scenes, stripes):
    first, second = (objective_for(painting).grams for painting in (stripes, scenes[0]))
    blended = objective_for(stripes, scenes[0], blend=(3, 1)).grams
    for a, b, both in zip(first, second, blended, strict=True):
        np.testing.assert_allclose(both, 0.75 * a + 0.25 * b, rtol=1e-5)


def test_style_scale_sizes_the_painting(stripes):
    scaled = objective_for(stripes, long_side=64, style_scale=0.5)
    np.testing.assert_array_equal(scaled.grams[2], objective_for(stripes).grams[2])


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "sgd"])
def test_each_optimiser_lowers_the_objective(scenes, stripes, optimizer):
    picture = Stylizer([stripes], tiny(optimizer=optimizer))(scenes[0])
    before, after = (costs_of(objective_for(stripes), x, scenes[0]) for x in (scenes[0], picture))
    assert after.total < before.total / 5


def test_the_best_image_is_kept_when_the_steps_go_astray(scenes):
    picture = Stylizer([scenes[0]], tiny(learning_rate=100, smoothness=1e-3, steps=4))(scenes[0])
    np.testing.assert_array_equal(picture, scenes[0])


def test_it_starts_from_the_content_from_noise_or_from_a_file(scenes, stripes, folder):
    def start(**settings):
        return Stylizer([stripes], tiny(steps=1, **settings))(scenes[0])

    np.testing.assert_array_equal(start(), scenes[0])
    np.testing.assert_array_equal(start(start="photos/3.png"), scenes[3])
    np.testing.assert_array_equal(start(start="noise"), start(start="noise"))
    assert abs(np.corrcoef(start(start="noise").ravel(), scenes[0].ravel())[0, 1]) < 0.1
    assert (start(start="noise") != start(start="noise", seed=1)).mean() > 0.9


def test_keeping_the_colours_takes_only_light_and_dark(scenes, stripes):
    kept, free = (Stylizer([stripes], tiny(keep_colours=k))(scenes[0]) for k in (True, False))
    kept, free, photograph = (
        np.int32(Image.fromarray(picture).convert("YCbCr")) for picture in (kept, free, scenes[0])
    )
    assert np.median(np.abs(kept - free)[..., 0]) <= 2
    assert np.median(np.abs(kept - photograph)[..., 1:]) <= 2
    assert np.median(np.abs(free - photograph)[..., 1:]) > 10


def test_a_large_image_keeps_the_look_of_the_preview(scenes, stripes, monkeypatch):
    monkeypatch.setattr(levels, "_COARSEST_SIDE", 32)
    preview = Stylizer([stripes], tiny(size=32))(scenes[0])

    def likeness(coarse_to_fine):
        large = Stylizer([stripes], tiny(size=64, coarse_to_fine=coarse_to_fine))(scenes[0])
        assert large.shape == (48, 64, 3)
        return np.corrcoef(resize(large, (24, 32))[..., 1].ravel(), preview[..., 1].ravel())[0, 1]

    assert likeness(True) > max(0.7, likeness(False) + 0.2)


@pytest.mark.parametrize(
    ("original", "size", "expected"),
    [((3000, 4000), None, (384, 512)), ((90, 60), None, (90, 60)), ((734, 979), 256, (192, 256))],
)
def test_the_image_has_the_photographs_proportions(stripes, original, size, expected):
    assert Stylizer([stripes], tiny(size=size)).shape_for(np.zeros(original, np.uint8)) == expected


def test_a_sliver_is_widened_until_the_deepest_layer_sees_it():
    assert shape_at((2, 900), 256) == (16, 256)


def test_photographs_of_two_shapes_are_not_painted_together(scenes, stripes):
    with pytest.raises(UserError, match="same shape"):
        next(Stylizer([stripes], tiny()).progress([scenes[0], scenes[0][:20]]))


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam"])
def test_64_bit_mode_gives_the_same_image(scenes, stripes, optimizer):
    config = tiny(optimizer=optimizer, steps=5)
    with jax.enable_x64():
        image = Stylizer(stripes, config)(scenes[0])
    np.testing.assert_allclose(image, np.int32(Stylizer(stripes, config)(scenes[0])), atol=2)
    assert np.abs(np.int32(image) - scenes[0]).mean() > 2
