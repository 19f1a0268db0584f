"""The weights of facenet-pytorch's InceptionResnetV1, put into our FaceNet."""

from collections.abc import Iterator

from jaxvision.models.facenet import Block, Conv, FaceNet, Reduction
from jaxvision.models.state_dicts import Tensors, gain_and_bias, take

_EPSILON = 1e-3
_STEM = ("1a", "2a", "2b", "3b", "4a", "4b")


def _parts(model: FaceNet) -> Iterator[tuple[str, Block | Reduction]]:
    for number, blocks in enumerate([model.fine, model.middle, model.coarse], start=1):
        yield from ((f"repeat_{number}.{index}", block) for index, block in enumerate(blocks))
    yield from {"mixed_6a": model.to_middle, "mixed_7a": model.to_coarse}.items()
    yield "block8", model.last


def _layers(model: FaceNet) -> Iterator[tuple[Conv, str, str | None]]:
    """Each layer with PyTorch's names for it and for its BatchNorm, if it has one."""
    for conv, name in zip([*model.before_pool.convs, *model.after_pool.convs], _STEM, strict=True):
        yield conv, f"conv2d_{name}.conv", f"conv2d_{name}.bn"
    for part_name, part in _parts(model):
        for number, branch in enumerate(part.branches):
            for index, conv in enumerate(branch.convs):
                name = f"{part_name}.branch{number}" + f".{index}" * (len(branch.convs) > 1)
                yield conv, f"{name}.conv", f"{name}.bn"
        if isinstance(part, Block):
            yield part.mix, f"{part_name}.conv2d", None
    yield model.projection, "last_linear", "last_bn"


def load_facenet_weights(model: FaceNet, tensors: Tensors) -> None:
    """The classifier of the people whom the weights were trained on, `logits`, is left out."""
    for conv, name, norm in _layers(model):
        height, width, inputs, outputs = conv.kernel.get_value().shape
        shape = (outputs, inputs) if conv is model.projection else (outputs, inputs, height, width)
        weight = take(tensors, f"{name}.weight", shape)
        kernel = weight.reshape(outputs, inputs, height, width).transpose(2, 3, 1, 0)
        if norm:
            gain, bias = gain_and_bias(tensors, norm, outputs, _EPSILON)
            conv.assign(kernel * gain, bias)
        else:
            conv.assign(kernel, take(tensors, f"{name}.bias", (outputs,)))
