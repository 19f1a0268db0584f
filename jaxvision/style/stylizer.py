"""Style transfer by optimising the pixels, from a coarse size to the full one."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from jaxvision.config.style import StylizeConfig
from jaxvision.data.images import ImageSource, read_image
from jaxvision.errors import UserError
from jaxvision.models.vgg import Vgg, layers_up_to
from jaxvision.models.vgg_weights import load_vgg
from jaxvision.style.descent import Descent, descend
from jaxvision.style.memory import require_memory
from jaxvision.style.objective import Costs, Objective, make_objective
from jaxvision.style.optimizers import OPTIMIZERS
from jaxvision.style.pictures import Shape, resize, shape_at, to_bytes, with_colours_of
from jaxvision.training.devices import on_cpu

_COARSEST_SIDE = 128

Pictures = Sequence[np.ndarray]


class Level(NamedTuple):
    shape: Shape
    rates: np.ndarray
    """The learning rate of each step."""


class Progress(NamedTuple):
    step: int
    steps: int
    costs: Costs
    state: Descent
    photographs: np.ndarray
    """At the full size."""
    keep_colours: bool

    @property
    def shape(self) -> Shape:
        """The size that is being worked at."""
        return self.state.pixels.shape[1], self.state.pixels.shape[2]

    def latest(self) -> list[np.ndarray]:
        return self._finished(self.state.pixels)

    def best(self) -> list[np.ndarray]:
        return self._finished(self.state.best_pixels)

    def _finished(self, pixels: Array) -> list[np.ndarray]:
        pictures = list(_resize_all(_as_pictures(pixels), self.photographs.shape[1:3]))
        if self.keep_colours:
            return list(map(with_colours_of, self.photographs, pictures))
        return pictures


def _as_pictures(pixels: Array) -> Pictures:
    return list(to_bytes(255 * np.asarray(pixels)))


def _resize_all(pictures: Pictures, shape: Shape) -> np.ndarray:
    return np.stack([resize(picture, shape) for picture in pictures])


class Stylizer:
    """Paints photographs in the style of `paintings`. All are arrays, Pillow images or paths."""

    def __init__(
        self, paintings: Sequence[ImageSource], config: StylizeConfig | None = None
    ) -> None:
        self.config = config = config or StylizeConfig()
        config.check(len(paintings))
        layers_up_to(config.backbone, config.layers)
        self._paintings = list(map(read_image, paintings))
        self._start = read_image(config.start_file) if config.start_file else None
        self._objectives: dict[int, Objective] = {}

    def __call__(self, photograph: ImageSource) -> np.ndarray:
        return deque(self.progress([photograph]), maxlen=1)[0].best()[0]

    def shape_for(self, photograph: ImageSource) -> Shape:
        """The shape of this photograph's picture, once it is known to fit in memory."""
        original = read_image(photograph).shape
        long_side = self.config.size or min(max(original[:2]), 512 if on_cpu() else 1024)
        shape = shape_at(original, long_side)
        require_memory("the picture", shape, "--size")
        for painting in self._paintings:
            scaled = shape_at(painting.shape, long_side * self.config.style_scale)
            require_memory("the painting", scaled, "--size or --style-scale")
        return shape

    def count_steps(self, shape: Shape) -> int:
        return sum(len(level.rates) for level in self._levels(shape))

    def progress(self, photographs: Sequence[ImageSource]) -> Iterator[Progress]:
        """Yields after each step. Takes a photograph for each device or fewer, of one shape."""
        originals = list(map(read_image, photographs))
        shape, *others = set(map(self.shape_for, originals))
        if others:
            raise UserError("photographs that are painted together must have the same shape")
        full, step, steps = _resize_all(originals, shape), 0, self.count_steps(shape)
        levels = self._levels(shape)
        pictures = self._first_pictures(originals, levels[0].shape)
        for level in levels:
            for state, costs in self._descend(level, originals, pictures):
                step += 1
                yield Progress(step, steps, costs, state, full, self.config.keep_colours)
            pictures = _as_pictures(state.best_pixels)

    def _levels(self, shape: Shape) -> list[Level]:
        config, optimizer = self.config, OPTIMIZERS[self.config.optimizer]
        coarsest = max(_COARSEST_SIDE, 0 if self._start is None else max(self._start.shape))
        shapes = [shape]
        while config.coarse_to_fine and max(shapes[0]) >= 2 * coarsest:
            shapes.insert(0, shape_at(shape, max(shapes[0]) / 2))
        decay = np.linspace(1, 0 if optimizer.decays else 1, config.steps, endpoint=False)
        rates = np.float32(config.learning_rate or optimizer.learning_rate) * np.float32(decay)
        return [Level(shape, rates) for shape in shapes]

    def _first_pictures(self, photographs: Pictures, shape: Shape) -> Pictures:
        if self.config.start == "content":
            return photographs
        noise = to_bytes(np.random.default_rng(self.config.seed).normal(128, 32, (*shape, 3)))
        return [noise if self._start is None else self._start] * len(photographs)

    def _descend(
        self, level: Level, photographs: Pictures, pictures: Pictures
    ) -> Iterator[tuple[Descent, Costs]]:
        objective = self._objective(max(level.shape))
        pixels = _resize_all(pictures, level.shape) / np.float32(255)
        scaled = _resize_all(photographs, level.shape)
        return descend(objective, scaled, pixels, self.config.optimizer, level.rates)

    def _objective(self, long_side: int) -> Objective:
        if long_side not in self._objectives:
            objective = make_objective(self.config, self._vgg, self._paintings, long_side)
            self._objectives[long_side] = objective
        return self._objectives[long_side]

    @cached_property
    def _vgg(self) -> Vgg:
        """Loaded on first use, so that no mistake has to wait for the download."""
        return load_vgg(self.config.backbone, self.config.layers, weights=self.config.weights)
