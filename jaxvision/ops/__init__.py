"""Pure, jitted array functions. Boxes are `xyxy` in continuous pixels, and -1 marks padding."""

from jaxvision.ops.anchors import AnchorGrid, fit_anchors
from jaxvision.ops.boxes import (
    box_area,
    box_sizes,
    clip_boxes,
    convert_boxes,
    decode_deltas,
    encode_deltas,
)
from jaxvision.ops.distances import l2_normalize, pairwise_squared_distances, squared_distances
from jaxvision.ops.grid import (
    assign_best_anchor,
    assign_nearby,
    boxes_in_cells,
    count_unplaced,
    decode_grid,
    decode_slots,
    encode_grid,
    encode_slots,
)
from jaxvision.ops.iou import aligned_iou, box_iou, shape_iou
from jaxvision.ops.matching import match_regions, sample_matches
from jaxvision.ops.pooling import pyramid_roi_align, roi_align
from jaxvision.ops.resampling import crop_and_resize, similarity_transform, warp_affine
from jaxvision.ops.suppression import nms, soft_nms, vote_boxes

__all__ = [
    "AnchorGrid",
    "aligned_iou",
    "assign_best_anchor",
    "assign_nearby",
    "box_area",
    "box_iou",
    "box_sizes",
    "boxes_in_cells",
    "clip_boxes",
    "convert_boxes",
    "count_unplaced",
    "crop_and_resize",
    "decode_deltas",
    "decode_grid",
    "decode_slots",
    "encode_deltas",
    "encode_grid",
    "encode_slots",
    "fit_anchors",
    "l2_normalize",
    "match_regions",
    "nms",
    "pairwise_squared_distances",
    "pyramid_roi_align",
    "roi_align",
    "sample_matches",
    "shape_iou",
    "similarity_transform",
    "soft_nms",
    "squared_distances",
    "vote_boxes",
    "warp_affine",
]
