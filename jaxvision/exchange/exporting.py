"""`jaxvision export`: a run's network as a file that other programs run.

A format is a module with `tracing()`, the context in which to trace, `serialize(program)`, and
`NEEDS`, which says what runs its files.
"""

import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxvision import tasks
from jaxvision.backend import portable
from jaxvision.config.training import require
from jaxvision.data.io.outputs import make_folder
from jaxvision.detection.tiling import retiled
from jaxvision.errors import UserError
from jaxvision.exchange.description import describe, describe_tiling, usage_of
from jaxvision.exchange.program import trace
from jaxvision.inference import Predictor
from jaxvision.run import write_json

FORMATS = ("stablehlo", "onnx")


def _format_of(path: Path) -> ModuleType:
    name = path.suffix.lower().removeprefix(".")
    if name not in FORMATS or path.is_dir():
        raise UserError(f"{path}: name a file that ends in .{' or .'.join(FORMATS)}")
    try:
        return importlib.import_module(f"jaxvision.exchange.{name}")
    except ModuleNotFoundError:
        raise UserError('ONNX needs the `onnx` extra: in a clone, pip install ".[onnx]"') from None


def _options(predictor: Predictor, given: dict[str, Any]) -> dict[str, Any]:
    if unknown := given.keys() - predictor.options().keys():
        raise UserError(f"this run has no --{min(unknown).replace('_', '-')}; leave it out")
    return predictor.options(**given)


def export(
    run: str | os.PathLike | Predictor,
    out: str | os.PathLike,
    *,
    batch_size: int = 1,
    picture_size: tuple[int, int] = (480, 640),
    **options: Any,
) -> dict[str, Any]:
    """Writes a predictor or a run as `out`, a `.stablehlo` or `.onnx` file, with how to use it.

    Shapes are fixed: the model takes `batch_size` images and, where its input follows the
    image, those of `picture_size`, as (height, width). `options` are the predictor's thresholds.
    Returns the description, which `out` + ".json" holds too.
    """
    require(batch_size > 0, "batch_size", "above 0", batch_size)
    require(min(picture_size) >= 32, "picture_size", "32 x 32 or more", picture_size)
    format = _format_of(path := Path(out))
    predictor, opened = tasks.as_predictor(run)
    tiling, options = getattr(predictor, "tiling", None), _options(predictor, options)
    predictor = retiled(predictor, 0) if tiling else predictor
    usage = usage_of(predictor)
    make_folder(path.parent)
    with portable(True):
        example = predictor.example(picture_size)
        with format.tracing():
            program = trace(predictor, example, batch_size, options, usage.outputs)
    path.write_bytes(format.serialize(program))
    description = describe(opened, predictor, program, options, format.NEEDS)
    description |= {"tiling": describe_tiling(tiling)} if tiling else {}
    write_json(path.with_name(f"{path.name}.json"), description)
    return description
