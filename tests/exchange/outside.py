"""Runs exported models as a user without jaxvision would: `outside.py MODEL...`.

Each model's inputs are in MODEL.in.npz, and its outputs go to MODEL.out.npz.
"""

import json
import sys
from pathlib import Path

import numpy as np


def run_onnx(path, inputs):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def run_stablehlo(path, inputs):
    import jax

    return jax.export.deserialize(bytearray(Path(path).read_bytes())).call(*inputs.values())


if __name__ == "__main__":
    sys.modules["jaxvision"] = sys.modules["flax"] = None  # Importing them now fails.
    for path in sys.argv[1:]:
        stored, names = (
            np.load(f"{path}.in.npz"),
            json.loads(Path(f"{path}.json").read_text())["inputs"],
        )
        run = run_onnx if path.endswith(".onnx") else run_stablehlo
        np.savez(f"{path}.out.npz", **run(path, {name: stored[name] for name in names}))
