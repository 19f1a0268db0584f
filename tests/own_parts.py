"""A researcher's own parts. As a script it restores the run given, scores it and exports it."""

import json
import sys

from flax import nnx

import jaxvision
from tests.blocks import blocks


class Trunk(nnx.Module):
    """Plain Flax layers, with BatchNorm and dropout, that know nothing of jaxvision."""

    def __init__(self, seed=0, channels=(8, 16, 16)):
        rngs, self.channels = nnx.Rngs(seed), channels
        inputs, strides = (3, *channels), (4, 2, 2, 2)
        self.stages = nnx.List(
            [
                nnx.Sequential(
                    nnx.Conv(
                        inputs[i], width, (strides[i],) * 2, strides[i], use_bias=False, rngs=rngs
                    ),
                    nnx.BatchNorm(width, momentum=0.8, rngs=rngs),
                    nnx.relu,
                )
                for i, width in enumerate(channels)
            ]
        )
        self.dropout = nnx.Dropout(0.02, broadcast_dims=(0, 1, 2), rngs=rngs)

    def __call__(self, images):
        features = [(images - 128) / 64]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return *features[1:-1], self.dropout(features[-1])


if __name__ == "__main__":
    detector = jaxvision.load(sys.argv[1], backbone=Trunk(seed=7))
    jaxvision.exchange.export(detector, sys.argv[2])
    print(json.dumps(jaxvision.evaluate(detector, blocks(20, seed=1))))
