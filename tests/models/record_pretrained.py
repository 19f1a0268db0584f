"""Records the originals of `mobilenetv3` and DETR on a generated image, in the peers' environment.

python -m tests.models.record_pretrained
"""

import json
from pathlib import Path

from tests.models import record_timm

RECORD = Path(__file__).with_name("pretrained_outputs.json")
SIZES = [(480, 640), (640, 427), (333, 500), (500, 500), (375, 1242), (3000, 4001), (97, 1000)]

if __name__ == "__main__":
    import timm
    import torch
    from transformers import AutoImageProcessor, DetrForObjectDetection

    def of_maps(maps):
        return [record_timm.fingerprint(x.permute(0, 2, 3, 1)) for x in maps]

    torch.set_grad_enabled(False)
    scaled = (record_timm.picture() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    image = torch.tensor(scaled).float().permute(2, 0, 1)[None]
    mobilenet = timm.create_model(
        "mobilenetv3_large_100.ra_in1k", pretrained=True, features_only=True
    ).eval()
    detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    outputs, blanks = detr(image), (torch.zeros(3, *size, dtype=torch.uint8) for size in SIZES)
    record = {
        "mobilenetv3": of_maps(mobilenet(image)[1:]),
        "resnet50-coco": of_maps(detr.model.backbone.model(image)),
        "boxes": record_timm.fingerprint(outputs.pred_boxes),
        "person, car, toothbrush, none": record_timm.fingerprint(
            outputs.logits[..., [1, 3, 90, 91]]
        ),
        "scaled": [processor(x, return_tensors="pt").pixel_values.shape[2:] for x in blanks],
    }
    RECORD.write_text(json.dumps(record) + "\n")
