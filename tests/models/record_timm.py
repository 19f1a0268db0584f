"""Records timm's ResNet features on a generated image. Run it in the peers' environment.

python -m tests.models.record_timm
"""

import json
from pathlib import Path

import numpy as np

RECORD = Path(__file__).with_name("timm_features.json")


def picture():
    """Odd sides, which show any difference in padding."""
    y, x, channel = np.indices((67, 93, 3))
    return (127 + 60 * np.sin(x * y / 90 + channel) + 60 * np.cos(x / 4 - y / 7)).astype(np.uint8)


def fingerprint(features):
    """A few weighted sums in which every value of a feature map takes part."""
    values = np.asarray(features, np.float64).ravel()
    weights = np.cos(np.arange(len(values)) * np.array([[0], [0.7], [1.3], [2.9]]))
    return (weights @ values / np.sqrt(len(values))).tolist()


if __name__ == "__main__":
    import timm
    import torch

    scaled = (picture() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    image, record = torch.tensor(scaled).float().permute(2, 0, 1)[None], {}
    for name in ("resnet18", "resnet50"):
        model = timm.create_model(f"{name}.a1_in1k", pretrained=True, features_only=True).eval()
        record[name] = [fingerprint(f.detach().permute(0, 2, 3, 1)) for f in model(image)[1:]]
    RECORD.write_text(json.dumps(record, indent=1) + "\n")
