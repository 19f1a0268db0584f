"""Reading runs of format version 1 as version 2.

All of it happens in memory. A folder changes only when training goes on in it, and then one whole
file or checkpoint at a time, each of which states its own version.
"""

import re
from typing import Any

_TRAINING = {
    *("batch_size", "learning_rate", "augmentation", "frozen_stages", "pad_size", "loss"),
    *("assignment", "sampled_regions", "crops", "validate_every", "objective", "paintings"),
    *("margin", "arcface_scale", "difference", "people_per_batch", "images_per_person"),
}
_EXTRAS = {"backgrounds", "trained_pictures", "inherited_pictures"}
_FACENET_SCALE = 32
_FACENET_LATE_LAYERS = re.compile(r"(^|\.)(coarse\.|last\.|projection\.(kernel|bias)$)")
_BOX_HEAD_KERNELS = re.compile(r"(^|\.)head\.(first|second)\.kernel$")
ADDED_CONSTANTS = ("anchors", "reach")
"""The variables that a version 1 checkpoint lacks, by the last part of their paths."""


def _implied(task: str, plan: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Gives the fields of the network and of its training that version 1 derived from others."""
    match task:
        case "yolo":
            reach = 1.0 if plan["assignment"] == "textbook" else 4.0
            return {"reach": reach, "max_detections": max(300, 2 * plan["pad_size"])}, {}
        case "sliding-window":
            return {"max_detections": max(100, 2 * plan["pad_size"])}, {}
        case "rcnn" | "fast-rcnn" | "faster-rcnn":
            return {}, {"muon_for_box_head": plan["normalized"]}
        case "faces":
            return {"head": {"arcface": "centres", "pairs": "pairs"}.get(plan["loss"])}, {}
        case "style":
            size = plan.pop("image_size")
            return {"keep_colours": plan["objective"]["keep_colours"]}, {"image_size": size}
    return {}, {}


def upgrade_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Splits a version 1 `plan` into the network, its training and the rest."""
    plan = dict(stored["plan"])
    network, training = _implied(stored["task"], plan)
    network |= {name: plan[name] for name in plan if name not in _TRAINING | _EXTRAS}
    training |= {name: plan[name] for name in plan if name in _TRAINING}
    imported = stored["settings"]["data"] is None  # Its training settings were invented.
    # A setting that a run lacks is not compared, and this one would change its loss.
    later = {"layout": 0.0} if stored["task"] == "style" else {}
    return stored | {
        "settings": later | stored["settings"],
        "network": network,
        "training": {} if imported else training,
        "extras": {name: plan[name] for name in plan if name in _EXTRAS},
        "from_config": True,
    }


def version_1_scales(names: list[str]) -> dict[str, int]:
    """Gives the factor by which version 1 enlarged some of FaceNet's weights, to train them slowly.

    Galleries know a network by a hash of its weights at that scale.
    """
    is_facenet = any(name.endswith("before_pool.convs.0.kernel") for name in names)
    return {n: _FACENET_SCALE for n in names if is_facenet and _FACENET_LATE_LAYERS.search(n)}


def upgrade_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """Gives the arrays of a version 1 checkpoint, weights or a whole state, in today's form."""
    arrays = dict(arrays)
    for name, scale in version_1_scales(list(arrays)).items():
        # The optimiser's moments are of gradients, which grow as the weights shrink.
        arrays[name] = arrays[name] * scale ** (
            2 if ".nu." in name else 1 if ".mu." in name else -1
        )
    if any(name.endswith("head.regressor.kernel") for name in arrays):
        for name in filter(_BOX_HEAD_KERNELS.search, arrays):
            arrays[name] = arrays[name].reshape(arrays[name].shape[-2:])
    return arrays


def added_constants(task: str, network: dict[str, Any]) -> dict[str, Any]:
    """Gives the variables that a version 1 run kept only in its config, by their paths."""
    if task == "yolo":
        return {name: network[name] for name in ADDED_CONSTANTS}
    return {"rpn.anchors": network["anchors"]} if task == "faster-rcnn" else {}
