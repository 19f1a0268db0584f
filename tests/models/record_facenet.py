"""Records facenet-pytorch's embeddings for generated weights. Run it in the peers' environment.

uv pip install --no-deps facenet-pytorch  # It pins a torch that is long out of date.
python -m tests.models.record_facenet
"""

import json
from pathlib import Path

import numpy as np

RECORD = Path(__file__).with_name("facenet_embeddings.json")


def pictures():
    y, x, channel = np.indices((160, 160, 3))
    waves = [np.sin(x * y / 90 + channel), np.cos(x / 4 - y / 7) * (x > y), np.sin(x / 30) - 0.2]
    return (127 + 100 * np.stack(waves)).astype(np.uint8)


def weights(layers):
    """A state dict for the shapes of the layers' `weight`: kernels and BatchNorm, all random."""
    rng, tensors = np.random.default_rng(0), {}

    def between(low, high, shape):
        return np.float32(low) + np.float32(high - low) * rng.random(shape, np.float32)

    for name, shape in layers.items():
        if len(shape) == 1:
            tensors[f"{name}.weight"] = between(0.5, 1.5, shape)
            tensors[f"{name}.running_mean"] = between(-0.1, 0.1, shape)
            tensors[f"{name}.running_var"] = between(0.5, 1.5, shape)
        else:
            bound = np.sqrt(5 / np.prod(shape[1:]))
            tensors[f"{name}.weight"] = between(-bound, bound, shape)
        if len(shape) == 1 or name.endswith("conv2d"):
            tensors[f"{name}.bias"] = between(-0.1, 0.1, shape[0])
    return tensors


if __name__ == "__main__":
    import torch
    from facenet_pytorch import InceptionResnetV1, fixed_image_standardization

    model = InceptionResnetV1().eval()
    layers = {
        name.removesuffix(".weight"): list(tensor.shape)
        for name, tensor in model.state_dict().items()
        if name.endswith(".weight")
    }
    model.load_state_dict({name: torch.tensor(value) for name, value in weights(layers).items()})
    images = fixed_image_standardization(torch.tensor(pictures()).float().permute(0, 3, 1, 2))
    embeddings = model(images).detach().double().numpy().round(7).tolist()
    RECORD.write_text(json.dumps({"layers": layers, "embeddings": embeddings}) + "\n")
