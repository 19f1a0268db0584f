"""What the user of an exported model must know and do, as the JSON file that goes with it."""

from importlib import metadata
from typing import Any, NamedTuple

from jaxvision.config.run import Run
from jaxvision.data.letterbox import BACKGROUND
from jaxvision.exchange.program import Arrays, Program


class Usage(NamedTuple):
    before: str
    after: str
    output: str = "outputs"
    """The name of a lone output."""


_RESIZE = "as Pillow's BILINEAR does, which smooths when it shrinks"
_LETTERBOX = (
    f"Scale the upright RGB picture to fit `images`, keeping its shape, {_RESIZE}. "
    f"Centre it on a canvas filled with {BACKGROUND}."
)
_BOXES = Usage(
    _LETTERBOX,
    "Drop the rows whose label is -1. `boxes` are [x1, y1, x2, y2] on the canvas: subtract the "
    "picture's corner, divide by the scale, and clip. `labels` are places in `classes`.",
)
_FACES = Usage(
    f"Resize an upright RGB picture of one face to the size of `images`, {_RESIZE}.",
    "Two embeddings show one person if their squared distance is `threshold` or less. Against n "
    "photographs, use threshold * n ** -threshold_decay.",
    "embeddings",
)
_STYLE = Usage(
    "Give an upright RGB picture of the size of `images`.",
    "`pictures` are RGB. If `keep_colours` is true, keep their Y and take the photograph's Cb, Cr.",
    "pictures",
)
USAGES = {"yolo": _BOXES, "faces": _FACES, "style": _STYLE}


def _arrays(arrays: Arrays) -> dict[str, Any]:
    return {name: {"dtype": x.dtype.name, "shape": list(x.shape)} for name, x in arrays.items()}


def _facts(predictor: Any) -> dict[str, Any]:
    names = ("classes", "keep_colours", "fingerprint")
    facts = {name: getattr(predictor, name) for name in names if hasattr(predictor, name)}
    calibration = getattr(predictor, "calibration", None)
    return facts | (calibration._asdict() if calibration else {})


def describe(run: Run, predictor: Any, program: Program, options: dict) -> dict[str, Any]:
    return {
        "task": run.task,
        "inputs": _arrays(program.inputs),
        "outputs": _arrays(program.outputs),
        "before": USAGES[run.task].before,
        "after": USAGES[run.task].after,
        **{name: round(float(value), 7) for name, value in options.items()},
        **_facts(predictor),
        "versions": {name: metadata.version(name) for name in ("jaxvision", "jax")},
    }
