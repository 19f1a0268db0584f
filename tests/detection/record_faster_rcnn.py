"""Records torchvision's detections for generated weights. Run it in the peers' environment.

python -m tests.detection.record_faster_rcnn
"""

import json
from pathlib import Path

import numpy as np

from tests.models import record_facenet

RECORD = Path(__file__).with_name("faster_rcnn_detections.json")
CLASSIFIER = "roi_heads.box_predictor.cls_score"
SIZES = [(480, 640), (427, 640), (1001, 333), (3024, 4032), (37, 41)]
"""Images whose resized size is recorded."""


def picture():
    """So wide that it shrinks and costs little, with a height that needs padding."""
    y, x, channel = np.indices((263, 1601, 3))
    waves = np.sin(x * y / 900 + channel) + np.cos(x / 24 - y / 17) * np.sin(x / 150 + channel)
    return (127 + 60 * waves).astype(np.uint8)


def weights(layers, class_bias):
    """Scaled so that nothing saturates. The stem's variances are so small that epsilon shows."""
    tensors, rng = record_facenet.weights(layers), np.random.default_rng(1)
    for name, shape in layers.items():
        if not name.startswith("backbone.body"):
            tensors[f"{name}.bias"] = rng.uniform(-0.1, 0.1, shape[0]).astype(np.float32)
        tensors[f"{name}.weight"] *= 0.3 if name.endswith("bn3") or "bbox_pred" in name else 1
    tensors["rpn.head.bbox_pred.weight"] *= 0.3
    tensors["rpn.head.cls_logits.weight"] *= 0.03
    tensors[f"{CLASSIFIER}.weight"] *= 0.3
    tensors[f"{CLASSIFIER}.bias"] = np.float32(class_bias)
    tensors["backbone.body.bn1.running_var"] *= 1e-4
    tensors["backbone.body.bn1.weight"] *= 1e-2
    return tensors


def peer_model(class_bias=(0,) * 91):
    """As torchvision builds it for its COCO weights: BatchNorm frozen, with epsilon 0."""
    from functools import partial

    import torch
    from torchvision.models.detection import FasterRCNN, backbone_utils
    from torchvision.ops import FrozenBatchNorm2d

    norm = partial(FrozenBatchNorm2d, eps=0.0)
    backbone = backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=norm
    )
    model = FasterRCNN(backbone, 91, box_score_thresh=0).eval().requires_grad_(False)
    layers = {
        name.removesuffix(".weight"): list(tensor.shape)
        for name, tensor in model.state_dict().items()
        if name.endswith(".weight")
    }
    model.load_state_dict(
        {name: torch.tensor(value) for name, value in weights(layers, class_bias).items()}
    )
    return model, layers


if __name__ == "__main__":
    import torch
    from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

    # A bias that cancels each class's mean logit, or one class would win everywhere.
    images, logits = [torch.tensor(picture()).permute(2, 0, 1) / 255], []
    model, _ = peer_model()
    model.get_submodule(CLASSIFIER).register_forward_hook(lambda *call: logits.append(call[-1]))
    model(images)
    class_bias = (-logits[0].mean(axis=0)).double().numpy().round(2).tolist()
    model, layers = peer_model(class_bias)
    (found,) = model(images)
    names = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    record = {
        "layers": layers,
        "class_bias": class_bias,
        "resized": [model.transform.resize(torch.zeros(1, *size))[0].shape[1:] for size in SIZES],
        "boxes": found["boxes"].double().numpy().round(3).tolist(),
        "scores": found["scores"].double().numpy().round(6).tolist(),
        "names": [names[label] for label in found["labels"]],
    }
    RECORD.write_text(json.dumps(record) + "\n")
