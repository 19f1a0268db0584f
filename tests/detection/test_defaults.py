from types import SimpleNamespace

import numpy as np
import pytest

from jaxvision import UserError, backend, data
from jaxvision.config.detection import YoloConfig
from jaxvision.detection import defaults
from jaxvision.detection.yolo import derive
from tests.training.request import request_for


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(backend, "multiply_adds_per_second", lambda: 44e9)


def plan_for(sides, size=(1500, 2000), **options):
    boxes = [[0, 0, side, side] for side in sides]
    fields = {"origin": "", "locate": None, "size": size, "labels": [0] * len(sides)}
    dataset = data.Dataset(
        [data.Example.of(id=i, boxes=boxes, **fields) for i in range(200)], ["a"]
    )
    config = YoloConfig(flip=False, data="set", out="", **{"seconds": 150} | options)
    spec, settings = derive(request_for(config), dataset, dataset)
    return SimpleNamespace(**vars(spec), **vars(settings))


def test_small_objects_get_more_pixels_and_finer_cells():
    small, large = plan_for([40, 50, 60]), plan_for([900, 1000, 1200])
    assert small.image_size[1] >= 2 * large.image_size[1]
    assert small.strides[0] == 8 < large.strides[0]


def test_more_time_buys_more_pixels_and_a_trained_backbone():
    short, long = plan_for([100, 200, 300]), plan_for([100, 200, 300], seconds=20_000)
    assert long.image_size[1] > short.image_size[1]
    assert short.frozen_stages == short.stages
    assert long.frozen_stages < 2


def test_a_short_run_keeps_small_objects_visible():
    short, usual = (plan_for([100, 200, 300], seconds=seconds) for seconds in (40, 300))
    assert short.image_size[1] >= usual.image_size[1] / 2


def test_small_objects_leave_a_short_run_some_steps():
    assert plan_for([40, 50, 60], seconds=40).image_size[1] <= 320


def test_the_neck_is_narrow_where_it_would_be_most_of_the_work():
    cases = {}, {"backbone": "resnet18"}, {"frozen_stages": 0}
    assert [plan_for([100, 200], **options).neck_width for options in cases] == [64, 128, 128]


def test_the_canvas_follows_the_images_and_the_pad_size_the_objects():
    plan = plan_for([100, 200, 300], size=(2000, 1000), image_size=320)
    assert (plan.image_size, plan.pad_size) == ((320, 160), 3)
    np.testing.assert_allclose(np.unique(plan.anchors), [16, 32, 48])


def test_images_are_not_enlarged():
    assert plan_for([4, 5, 6], size=(160, 160), seconds=20_000).image_size == (160, 160)


def test_an_accelerator_gets_larger_images_and_batches(monkeypatch):
    on_cpu = plan_for([100, 200, 300], seconds=60)
    monkeypatch.setattr(defaults, "on_cpu", lambda: False)
    monkeypatch.setattr(backend, "multiply_adds_per_second", lambda: 60e12)
    plan = plan_for([100, 200, 300], seconds=60)
    assert plan.image_size == (480, 640)
    assert plan.batch_size > on_cpu.batch_size


def test_no_boxes():
    with pytest.raises(UserError, match="set: the training images have no boxes"):
        plan_for([])
