"""The peers' training steps and predictors, at the sizes of our plans.

A step has AdamW and a batch that is ready, with no reading and no augmentation.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.transforms.v2.functional import resize

from benchmarks.peers import embeddings, faster_rcnn, painter, yolo11n
from benchmarks.peers.fitting import DEVICE, make_step, resnet18
from benchmarks.peers.images import normalize
from benchmarks.timing import Timing, time_torch
from jaxvision.models.backbones import STRIDES

_OBJECTS = 3


def _time_steps(weights: Iterable[Tensor], loss: Callable[[], Tensor], batch: int) -> Timing:
    """Seconds an image."""
    timing = time_torch(make_step(weights, loss))
    return timing._replace(seconds=timing.seconds / batch)


def _noise(*shape: int) -> Tensor:
    return torch.rand(shape, device=DEVICE)


def _tensor(image: np.ndarray) -> Tensor:
    return torch.from_numpy(image).to(DEVICE).permute(2, 0, 1)


def untrained_yolo11n(plan: Any) -> Any:
    model = yolo11n.open_model()
    old = model.model
    model.model = type(old)(old.yaml, nc=len(plan.classes), verbose=False)
    model.model.args, model.model.task = old.args, old.task
    return model


def yolo11n_predictor(plan: Any) -> Callable:
    model = untrained_yolo11n(plan)
    return lambda images: model.predict(images, imgsz=max(plan.image_size), verbose=False)


def time_yolo11n_training(plan: Any) -> Timing:
    network, count = untrained_yolo11n(plan).model.to(DEVICE).train(), plan.batch_size
    from ultralytics.cfg import get_cfg

    network.args = get_cfg()
    batch = {
        "img": _noise(count, 3, *plan.image_size),
        "batch_idx": torch.arange(count, device=DEVICE).repeat_interleave(_OBJECTS),
        "cls": 0 * _noise(_OBJECTS * count, 1),
        "bboxes": 0.2 + 0.4 * _noise(_OBJECTS * count, 4),
    }
    loss = torch.autocast(DEVICE, enabled=DEVICE == "cuda")(lambda: network(batch)[0].sum())
    return _time_steps(network.parameters(), loss, count)


def _limits(plan: Any) -> dict[str, int]:
    return {"min_size": min(plan.image_size), "max_size": max(plan.image_size)}


def narrow_faster_rcnn(plan: Any) -> Any:
    """With our stages, frozen as ours are, and our pyramid's width, box head and counts."""
    stages = range(STRIDES.index(plan.strides[0]), plan.stages)
    trained = 4 - plan.frozen_stages if plan.frozen_stages < plan.stages else 0
    body = faster_rcnn.backbone(returned_layers=[n + 1 for n in stages], trainable_layers=trained)
    channels = [layer[0].in_channels for layer in body.fpn.inner_blocks]
    body.fpn, body.out_channels = type(body.fpn)(channels, plan.width), plan.width
    sides, levels = [[4 * STRIDES[n]] for n in stages], list(map(str, range(len(stages))))
    return detection.FasterRCNN(
        body,
        rpn_anchor_generator=AnchorGenerator(sides, [[0.5, 1, 2]] * len(sides)),
        rpn_pre_nms_top_n_train=plan.proposals_per_level,
        rpn_pre_nms_top_n_test=plan.proposals_per_level,
        rpn_post_nms_top_n_train=plan.proposals,
        rpn_post_nms_top_n_test=plan.proposals,
        box_batch_size_per_image=plan.sampled_regions,
        box_roi_pool=MultiScaleRoIAlign(levels, plan.pooled_size, sampling_ratio=2),
        box_head=TwoMLPHead(plan.width * plan.pooled_size**2, plan.head_width),
        box_predictor=FastRCNNPredictor(plan.head_width, len(plan.classes) + 1),
        box_score_thresh=0.25,
        **_limits(plan),
    )


def faster_rcnn_predictor(network: Any) -> Callable:
    network.to(DEVICE).eval()
    return torch.inference_mode()(lambda images: network([_tensor(x) / 255 for x in images]))


def resnet18_predictor(size: tuple[int, int], outputs: int) -> Callable:
    network = resnet18(outputs).eval()

    @torch.inference_mode()
    def predict(images: list[np.ndarray]) -> Tensor:
        batch = torch.stack([resize(_tensor(image), size) for image in images])
        return network(normalize(batch)).cpu()

    return predict


def painter_predictor(weights: dict) -> Callable:
    weights = jax.tree.map(painter.as_weight, weights)

    @torch.inference_mode()
    def predict(image: np.ndarray) -> np.ndarray:
        (painted,) = painter.paint(weights, _tensor(image)[None] / 255)
        return (255 * painted).round().byte().permute(1, 2, 0).cpu().numpy()

    return lambda images: list(map(predict, images))


def time_triplet_training(side: int, count: int) -> Timing:
    network, images = resnet18(128), _noise(count, side, side, 3).permute(0, 3, 1, 2)
    return _time_steps(
        network.parameters(), lambda: embeddings.triplet_loss(network(images)), count
    )


def detr_predictor() -> Callable:
    from benchmarks.peers import detr  # `transformers` is slow to import.

    network = detr.DetrForObjectDetection.from_pretrained(detr.NAME).to(DEVICE).eval()
    processor = detr.AutoImageProcessor.from_pretrained(detr.NAME)

    @torch.inference_mode()
    def predict(images: list[np.ndarray]) -> list[dict]:
        outputs = network(**processor(images, return_tensors="pt").to(DEVICE))
        return processor.post_process_object_detection(outputs, 0, [x.shape[:2] for x in images])

    # On a CPU, a batch of such large images took longer than one after the other.
    return predict if DEVICE == "cuda" else lambda images: [predict([x])[0] for x in images]
