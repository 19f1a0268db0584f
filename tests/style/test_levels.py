import numpy as np
import pytest

from jaxvision.config.style import StylizeConfig
from jaxvision.style.levels import Level, plan_levels


def long_sides(shape, start_side=0, **settings):
    return [level.shape[1] for level in plan_levels(StylizeConfig(**settings), shape, start_side)]


def test_the_size_doubles_from_level_to_level():
    assert long_sides((1536, 2048)) == [256, 512, 1024, 2048]
    assert long_sides((600, 900)) == [256, 480, 900]
    assert long_sides((200, 300)) == [300]
    assert long_sides((50, 100)) == [100]
    assert long_sides((1536, 2048), coarse_to_fine=False) == [2048]


@pytest.mark.parametrize(("steps", "expected"), [(None, [110, 170]), (7, [7, 14])])
def test_only_the_default_steps_are_fewer_when_refining(steps, expected):
    levels = plan_levels(StylizeConfig(steps=steps), (384, 512))
    assert [level.last_step for level in levels] == expected


def test_a_given_start_is_not_shrunk():
    assert long_sides((1536, 2048), start_side=512) == [512, 1024, 2048]


@pytest.mark.parametrize(
    ("shape", "every", "expected"),
    [((24, 32), 10, [2, 7, 9]), ((24, 32), 3, range(1, 10)), ((768, 1024), 10, range(1, 10))],
)
def test_pauses_fall_on_every_step_that_is_recorded(shape, every, expected):
    assert Level(shape, np.ones(9), earlier_steps=13).pauses(every) == list(expected)
