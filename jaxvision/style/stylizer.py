"""Style transfer by optimising the pixels, from a coarse size to the full one."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jaxvision.backend import on_cpu
from jaxvision.config.style import StylizeConfig
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.errors import UserError
from jaxvision.models.vgg import Vgg, layers_up_to, load_vgg
from jaxvision.style.descent import AugmentedLagrangian, DescentState, advance, begin
from jaxvision.style.images import (
    Shape,
    has_layout_of,
    require_memory,
    resize,
    shape_at,
    to_bytes,
    with_colours_of,
)
from jaxvision.style.levels import Level, plan_levels
from jaxvision.style.objective import Costs, Objective, make_objective
from jaxvision.style.optimizers import OPTIMIZERS
from jaxvision.style.programs import KEPT_SHAPES
from jaxvision.training.state import on_all_devices

type Images = Sequence[np.ndarray]
type _Augmented = tuple[Objective, list[AugmentedLagrangian]]


class Progress(NamedTuple):
    step: int
    steps: int
    level: Level
    costs: Costs
    """On the host, for each image."""
    state: DescentState
    photographs: np.ndarray
    """At the full size."""
    keep_colours: bool

    def latest(self) -> list[np.ndarray]:
        return self._finished(self.state.pixels)

    def best(self) -> list[np.ndarray]:
        return self._finished(self.state.best_pixels)

    def _finished(self, pixels: Array) -> list[np.ndarray]:
        images = list(_resize_all(_as_images(pixels), self.photographs.shape[1:3]))
        if self.keep_colours:
            return list(map(with_colours_of, self.photographs, images))
        return images


def _as_images(pixels: Array) -> Images:
    return list(to_bytes(255 * np.asarray(pixels)))


def _resize_all(images: Images, shape: Shape) -> np.ndarray:
    return np.stack([resize(image, shape) for image in images])


class Stylizer:
    """Paints photographs in the style of `paintings`. All are arrays, Pillow images or paths."""

    def __init__(
        self, paintings: ImageSource | list | tuple, config: StylizeConfig | None = None
    ) -> None:
        self.config = config = config or StylizeConfig()
        paintings = paintings if isinstance(paintings, list | tuple) else [paintings]
        config.check(len(paintings))
        layers_up_to(config.backbone, config.layers)
        self._paintings = list(map(read_image, paintings))
        self._start = read_image(config.start_file) if config.start_file else None
        self._objective = lru_cache(KEPT_SHAPES)(self._make_objective)

    def __call__(self, photograph: ImageSource) -> np.ndarray:
        return deque(self.progress([photograph]), maxlen=1)[0].best()[0]

    def shape_for(self, photograph: ImageSource) -> Shape:
        """The shape of this photograph's image, once it is known to fit in memory."""
        original = read_image(photograph).shape
        long_side = self.config.size or min(max(original[:2]), 512 if on_cpu() else 1024)
        shape = shape_at(original, long_side)
        require_memory("the image", shape, "--size")
        for painting in self._paintings:
            scaled = shape_at(painting.shape, long_side * self.config.style_scale)
            require_memory("the painting", scaled, "--size or --style-scale")
        return shape

    def levels(self, shape: Shape, *, from_afar: bool = False) -> list[Level]:
        start_side = 0 if self._start is None else max(self._start.shape)
        return plan_levels(self.config, shape, start_side, from_afar=from_afar)

    def progress(self, photographs: Sequence[ImageSource], every: int = 5) -> Iterator[Progress]:
        """Yields after each `every` steps, and sometimes between.

        It takes a photograph for each device, or fewer. All must have the same shape.
        """
        originals = list(map(read_image, photographs))
        shape, *others = set(map(self.shape_for, originals))
        if others:
            raise UserError("photographs that are painted together must have the same shape")
        full = _resize_all(originals, shape)
        has_layout = all(map(self._start_has_layout_of, full))
        levels = self.levels(shape, from_afar=not has_layout)
        images, keep = self._first_images(originals, levels[0].shape), self.config.keep_colours
        for level in levels:
            objective = self._objective(max(level.shape), has_layout)
            for step, state in self._descend(objective, level, originals, images, every):
                costs = jax.device_get(state.costs)
                yield Progress(step, levels[-1].last_step, level, costs, state, full, keep)
            images = _as_images(state.best_pixels)

    def _start_has_layout_of(self, photograph: np.ndarray) -> bool:
        if self._start is None:
            return self.config.start == "content"
        return has_layout_of(photograph, self._start)

    def _first_images(self, photographs: Images, shape: Shape) -> Images:
        if self.config.start == "content":
            return photographs
        noise = to_bytes(np.random.default_rng(self.config.seed).normal(128, 32, (*shape, 3)))
        return [noise if self._start is None else self._start] * len(photographs)

    def _descend(
        self, augmented: _Augmented, level: Level, photographs: Images, images: Images, every: int
    ) -> Iterator[tuple[int, DescentState]]:
        optimizer, devices = self.config.optimizer, jax.local_devices()[: len(photographs)]
        objective, lagrangians = on_all_devices(augmented, devices)
        pixels = _resize_all(images, level.shape) / np.float32(255)
        state = begin(optimizer, objective, (_resize_all(photographs, level.shape), pixels))
        for first, last in pairwise([0, *level.pauses(every)]):
            state = advance(optimizer, objective, lagrangians, level.rates, first, last, state)
            yield level.earlier_steps + last, state

    def _make_objective(self, long_side: int, start_has_layout: bool) -> _Augmented:
        objective = make_objective(
            self.config, self._vgg, self._paintings, long_side, start_has_layout=start_has_layout
        )
        augmented = objective.grams if OPTIMIZERS[self.config.optimizer].augmented else []
        return objective, list(map(AugmentedLagrangian.of, augmented))

    @cached_property
    def _vgg(self) -> Vgg:
        """Loaded on first use, so that no mistake has to wait for the download."""
        return load_vgg(self.config.backbone, self.config.layers, weights=self.config.weights)
