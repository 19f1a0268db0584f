"""What the user of an exported model must know and do, as the JSON file that goes with it."""

from importlib import metadata
from typing import Any, NamedTuple

from jaxvision.data.letterbox import BACKGROUND
from jaxvision.detection import tiling as tiles
from jaxvision.detection.detr.predictor import MaskingDetector
from jaxvision.detection.predictor import Detector
from jaxvision.detection.rcnn.predictor import SearchingDetector, ShapeKeepingDetector
from jaxvision.detection.yunet import FaceDetector
from jaxvision.errors import UserError
from jaxvision.exchange.program import Arrays, Program
from jaxvision.faces import Embedder
from jaxvision.faces.finding import TEMPLATE, FaceFinder
from jaxvision.landmarks import Landmarker
from jaxvision.run import Run
from jaxvision.style.predictor import OnePassStylizer


class Usage(NamedTuple):
    before: str
    after: str
    outputs: tuple[str, ...]
    """The names of the arrays that the predictor's `program` gives."""


_RESIZE = "as Pillow's BILINEAR does, which smooths when it shrinks"
_LETTERBOX = (
    f"Scale the upright RGB image to fit `images`, keeping its shape, {_RESIZE}. "
    f"Centre it on a canvas filled with {BACKGROUND}."
)
_BACK = "on the canvas: subtract the image's corner, and divide by the scale"
_BOXES = Usage(
    _LETTERBOX,
    f"Drop the rows whose label is -1. `boxes` are [x1, y1, x2, y2] {_BACK}. Clip them to the "
    "image, and drop those that are then empty. `labels` are places in `classes`.",
    ("boxes", "scores", "labels"),
)
_FACE_BOXES = _BOXES._replace(
    after=f"{_BOXES.after} `points` are each face's five [x, y] on the canvas.",
    outputs=(*_BOXES.outputs, "points"),
)
_PROPOSED = _BOXES._replace(
    before=f"{_LETTERBOX} `proposals` are boxes [x1, y1, x2, y2] on the canvas, padded with zeros. "
    "Training took them from OpenCV's fast selective search on the scaled image."
)
_RESCALED = _BOXES._replace(
    before="Scale the upright RGB image, with bilinear samples and no smoothing, until its short "
    "or its long side reaches its limit in `sides`. Put it at the top left of `images`, from 0 to "
    "255, and fill the rest with (123.675, 116.28, 103.53). `sizes` are its height and width there."
)
_MASKED = _BOXES._replace(
    before="Scale the upright RGB image until its short or its long side reaches its limit in "
    f"`sides`, {_RESIZE}. Put it at the top left of `images`. `sizes` are its height and width "
    "there, and what lies beyond them is ignored."
)
_POINTS = Usage(
    _LETTERBOX,
    f"`points` are [x, y] {_BACK}. They are in the order of `names`, and count only if `present`.",
    ("points", "scores", "present"),
)
_FACES = Usage(
    f"Resize an upright RGB image of one face to the size of `images`, {_RESIZE}.",
    "Two embeddings show one person if their squared distance is `threshold` or less. Against n "
    "photographs, use threshold * n ** -threshold_decay.",
    ("embeddings",),
)
_ALIGNED = _FACES._replace(
    before="Find the face's points with an export of this run's folder `alignment`. Turn, scale "
    "and move the upright RGB image so that, by least squares, they lie at that export's "
    f"`template` times the side of `images`. Fill with {BACKGROUND}. Without a face, only resize."
)
_FOUND = _FACES._replace(
    before="Find the face's five points with an export of `yunet`. Turn, scale and move the "
    "upright RGB image so that, by least squares, they lie at `template` times the side of "
    "`images`. Fill with 0."
)
_DRAWING = _FACES._replace(
    before="Make the drawing dark on white, in all three channels. Frame it about the ink's centre "
    "of mass, to 2.4 * sqrt(s * S) on either side, where s is the ink's standard deviation along "
    f"that axis and S the larger of the two. Resize the frame to the size of `images`, {_RESIZE}."
)
_STYLE = Usage(
    "Give an upright RGB image of the size of `images`.",
    "`pictures` are RGB. If `keep_colours` is true, keep their Y and take the photograph's Cb, Cr.",
    ("pictures",),
)


def usage_of(predictor: Any) -> Usage:
    match predictor:
        case SearchingDetector():
            return _PROPOSED
        case ShapeKeepingDetector():
            return _RESCALED
        case MaskingDetector():
            return _MASKED
        case FaceDetector():
            return _FACE_BOXES
        case Detector():
            return _BOXES
        case Landmarker():
            return _POINTS
        case Embedder(finder=FaceFinder()):
            return _FOUND
        case Embedder(spec=spec):
            return _ALIGNED if spec.aligned else _DRAWING if spec.drawings else _FACES
        case OnePassStylizer():
            return _STYLE
    raise UserError(f"a {type(predictor).__name__} cannot be exported")


def _arrays(arrays: Arrays) -> dict[str, Any]:
    return {name: {"dtype": x.dtype.name, "shape": list(x.shape)} for name, x in arrays.items()}


def _facts(predictor: Any) -> dict[str, Any]:
    names = ("classes", "names", "keep_colours", "fingerprint")
    facts = {name: getattr(predictor, name) for name in names if hasattr(predictor, name)}
    if calibration := getattr(predictor, "calibration", None):
        facts |= {name: x for name, x in calibration._asdict().items() if x is not None}
    if getattr(predictor, "finder", None):
        facts["template"] = TEMPLATE.tolist()
    if anatomy := getattr(predictor, "anatomy", None):
        facts["template"] = anatomy.template
    if isinstance(predictor, ShapeKeepingDetector | MaskingDetector):
        facts["sides"] = predictor.canvas
    return facts


_TILING = (
    "Run the model on tiles, each as if it were an image. At level k, from 0, z is "
    f"{tiles.LEVEL_FACTOR} ** k. Tiles are squares of z * `size` pixels, or less where the image "
    "is smaller, spread evenly so that they overlap by z * `overlap` or more. Stop after `levels` "
    "levels, or after one whose tile is the whole image. Add each tile's corner to its boxes. A "
    "seam is a tile's edge that is not the image's. Drop a box whose centre is within "
    f"{tiles.SEAM_MARGIN} * z * `overlap` of a seam; unless k + 1 is `levels`, one that comes "
    f"within {tiles.EDGE_MARGIN} * z * `size` of a seam; and unless k is 0, one whose long side is "
    f"under {tiles.SMALLEST_SHARE} * z * `size`. Merge the rest by NMS for each class at "
    "`iou_threshold`."
)


def describe_tiling(tiling: tiles.Tiling) -> dict[str, Any]:
    return {**vars(tiling), "how": _TILING}


def describe(
    run: Run, predictor: Any, program: Program, options: dict, needs: str
) -> dict[str, Any]:
    return {
        "task": run.task,
        "inputs": _arrays(program.inputs),
        "outputs": _arrays(program.outputs),
        "before": usage_of(predictor).before,
        "after": usage_of(predictor).after,
        **{name: round(float(value), 7) for name, value in options.items()},
        **_facts(predictor),
        "needs": needs,
        "versions": {name: metadata.version(name) for name in ("jaxvision", "jax")},
    }
