"""The detectors that need more than a letterbox: proposals, or torchvision's way of resizing."""

from jaxvision import models
from jaxvision.data.io.images import ImageSource, read_image
from jaxvision.data.proposals import Search, propose_on_canvas, selective_search
from jaxvision.detection.predictor import DEFAULT_SCORE_THRESHOLD, Detector
from jaxvision.detection.rcnn.plan import RcnnPlan
from jaxvision.detection.rcnn.resizing import Rescaling
from jaxvision.inference import Prepared
from jaxvision.models.detection.rcnn import Padded, Proposed


class _PlannedDetector(Detector):
    def __init__(self, plan: RcnnPlan, model: models.FastRcnn, score_threshold: float) -> None:
        super().__init__(model, plan.classes, plan.image_size, max_detections=plan.max_detections)
        self.plan, self.score_threshold = plan, score_threshold
        # One image's crops are a batch already, and each shape that is kept compiles anew.
        if plan.kind == "rcnn" or plan.keeps_shape:
            self.batch_size = 1


class SearchingDetector(_PlannedDetector):
    search: Search = staticmethod(selective_search)

    def prepare(self, image: ImageSource) -> Prepared:
        canvas, letterbox = super().prepare(image)
        proposals = propose_on_canvas(canvas, letterbox, self.plan.proposals, self.search)
        return Prepared(Proposed(canvas, proposals), letterbox)


class ShapeKeepingDetector(_PlannedDetector):
    def prepare(self, image: ImageSource) -> Prepared:
        pixels = read_image(image)
        rescaling = Rescaling(pixels.shape[:2], self.canvas)
        return Prepared(Padded(rescaling.paint(pixels), rescaling.scaled), rescaling)


def make_detector(
    plan: RcnnPlan, model: models.FastRcnn, score_threshold: float = DEFAULT_SCORE_THRESHOLD
) -> Detector:
    if plan.keeps_shape:
        return ShapeKeepingDetector(plan, model, score_threshold)
    return (SearchingDetector if plan.searches else _PlannedDetector)(plan, model, score_threshold)
