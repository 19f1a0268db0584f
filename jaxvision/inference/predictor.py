"""What all predictors share: lists, reading ahead, batches of a few shapes, and compiling."""

import abc
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import batched, chain, cycle, islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from flax import nnx

from jaxvision.backend import lanes, prediction_devices
from jaxvision.data.io.images import ImageSource
from jaxvision.data.io.outputs import list_images
from jaxvision.data.io.video import Video, is_video
from jaxvision.errors import UserError
from jaxvision.run import Run
from jaxvision.threads import map_ahead, prefetch

type Compute = Callable[..., Any]


class Prepared(NamedTuple):
    inputs: Any
    """What the network takes for one image: an array, or a tuple of them."""
    context: Any = None
    """What `finish` needs to find the way back to the image."""


type Window = tuple[Prepared | UserError, ...]
"""As many neighbouring images as a batch holds."""


def is_several(images: Any) -> bool:
    return isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4


def _is_folder_or_video(images: Any) -> bool:
    return isinstance(images, str | os.PathLike) and (is_video(images) or Path(images).is_dir())


@lru_cache(maxsize=16)
def _compile(compute: Compute, settings: Hashable, graph: Any) -> tuple[Any, Any]:
    """Returns the plain and the jitted function, cached so that new weights reuse the code."""

    def predict(weights: dict, inputs: Any, options: dict) -> Any:
        return compute(settings, nnx.merge(graph, weights), inputs, **options)

    return predict, jax.jit(predict)


class Predictor[Result](abc.ABC):
    """Takes an image or a list of them: uint8 arrays, Pillow images or paths.

    An image goes through `prepare` on the host, then `compute(settings, model, inputs,
    **options)` in a batch on the device, then `finish`. `compute` is a pure function of a module,
    and `settings` is whatever else it needs that is fixed. Options are traced. Each shape of
    input compiles twice at most: alone, and as a full batch.
    """

    TASK: ClassVar[str]
    """A task whose `evaluate` suits this predictor where it has no run."""
    run: Run | None = None
    """The run that it was loaded from."""

    def __init__(
        self, model: nnx.Module, compute: Compute, settings: Hashable = None, *, batch_size: int
    ) -> None:
        self.model: Any = model
        self.batch_size = batch_size
        self.lanes = lanes()
        """How many batches run at once."""
        self._graph, state = nnx.split(model)
        self.weights = nnx.to_pure_dict(state)
        self.use_program(compute, settings)
        self.devices = prediction_devices()
        """Batches go to these in turn. Each gets its copy of the weights with its first batch."""
        self._copies: dict[Any, tuple[dict, dict]] = {}

    def use_program(self, compute: Compute, settings: Hashable) -> None:
        self.function, self.program = _compile(compute, settings, self._graph)
        """`function(weights, inputs, options)` is the work on the device. `program` is its jit."""

    @property
    def depth(self) -> int:
        """How many images to have ready."""
        return 2 * self.batch_size * self.lanes

    @abc.abstractmethod
    def prepare(self, image: ImageSource) -> Prepared: ...

    def example(self, size: tuple[int, int]) -> Any:
        """Gives inputs of the shapes that an image of this height and width has, for an export."""
        return self.prepare(np.zeros((*size, 3), np.uint8)).inputs

    def finish(self, outputs: Any, context: Any) -> Result:
        """One image's result, from its row of what `compute` gave."""
        return outputs

    def use_image_size(self, long_side: int) -> None:
        """Changes the long side of the network's input, where the network allows that."""
        raise UserError("only DETR takes another --image-size than it was trained at; leave it out")

    def options(self) -> dict[str, np.float32]:
        """The options for `compute`, from the keywords of a call."""
        return {}

    def __call__(self, images: Any, **options: Any) -> Any:
        """A result for an image, or a list of results for a list, a folder or a video."""
        several, results = is_several(images) or _is_folder_or_video(images), []
        for result in self.stream(images if several else [images], **options):
            if isinstance(result, UserError):
                raise result
            results.append(result)
        return results if several else results[0]

    def stream(self, images: Any, **options: Any) -> Iterator[Result | UserError]:
        """Yields the result of each image or frame, or the reason why it cannot be read."""
        if isinstance(images, str | os.PathLike):
            images = list_images([os.fspath(images)])
            if is_video(images[0]):
                return self._stream_video(Video(images[0]), options)
        prepare, depth = self._prepare_or_error, self.depth
        prepared = map(prepare, images) if len(images) == 1 else map_ahead(prepare, images, depth)
        return self.stream_prepared(prepared, **options)

    def _stream_video(self, video: Video, options: dict) -> Iterator[Result | UserError]:
        prepared = prefetch(map(self._prepare_or_error, video.frames()), self.depth)
        yield from self.stream_prepared(prepared, **options)
        video.check_whole()

    def stream_prepared(
        self, prepared: Iterable[Prepared | UserError], **options: Any
    ) -> Iterator[Any]:
        """As `stream`, for images that have been through `prepare`."""
        run = partial(self._run_window, options=self.options(**options))
        numbered = enumerate(batched(prepared, self.batch_size))
        # The weights are copied here, since JAX fails if several threads copy one array at once.
        windows = ((self._weights_on(d), *w) for d, w in zip(cycle(self.devices), numbered))
        first = list(islice(windows, self.lanes))
        if len(first) > 1:
            done = map_ahead(run, chain(first, windows), self.lanes, threads=self.lanes)
        else:
            done = map(run, chain(first, windows))
        yield from chain.from_iterable(done)

    def _prepare_or_error(self, image: ImageSource) -> Prepared | UserError:
        try:
            return self.prepare(image)
        except UserError as error:
            return error

    def _weights_on(self, device: Any) -> dict:
        if self._copies.get(device, (None,))[0] is not self.weights:
            self._copies[device] = self.weights, jax.device_put(self.weights, device)
        return self._copies[device][1]

    def _run_window(self, work: tuple[dict, int, Window], options: dict) -> list:
        weights, number, window = work
        results: list[Any] = list(window)
        # A list's last image would compile a second program if it went alone.
        is_rest = number > 0 and len(window) == 1
        for group in _by_shape(window):
            size = 1 if len(group) == 1 and not is_rest else self.batch_size
            found = self._run(weights, group.values(), size, options)
            for index, result in zip(group, found, strict=True):
                results[index] = result
        return results

    def _run(
        self, weights: dict, prepared: Iterable[Prepared], size: int, options: dict
    ) -> Iterator[Result]:
        inputs, contexts = zip(*prepared, strict=True)
        spare = size - len(inputs)
        batch = jax.tree.map(lambda *rows: np.stack(rows), *inputs, *inputs[-1:] * spare)
        outputs, structure = jax.tree.flatten(self.program(weights, batch, options))
        rows = zip(*map(np.array, outputs), strict=True)
        for row, context in zip(rows, contexts, strict=False):
            yield self.finish(jax.tree.unflatten(structure, row), context)


def _by_shape(window: Window) -> Iterable[dict[int, Prepared]]:
    groups: dict[tuple, dict[int, Prepared]] = defaultdict(dict)
    for index, item in enumerate(window):
        if isinstance(item, Prepared):
            groups[tuple(np.shape(x) for x in jax.tree.leaves(item.inputs))][index] = item
    return groups.values()
