"""The one table of backbones. It imports no JAX, so that `--help` can list them."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

STRIDES = (4, 8, 16, 32)
"""The strides of a backbone's stages. The heads are built for these."""
DEFAULT_BACKBONE = "resnet18"
"""For a task that has no default of its own."""
OWN_BACKBONE = "own"
"""What a run calls a backbone that the user gave as a module."""


class Normalisation(NamedTuple):
    """The mean and standard deviation of each colour, for RGB from 0 to 1."""

    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Published(NamedTuple):
    """A file of weights on the Hugging Face hub."""

    repository: str
    file: str = "model.safetensors"
    sha256: str | None = None
    """If given, no other content is accepted."""


class BackboneKind(NamedTuple):
    """A row of the table.

    `family` is a module in `models.backbones`. It has `stage(index, rngs, **layout)` and, for
    published weights, the name map `torch_names(stages, prefix)`.
    """

    family: str
    channels: tuple[int, ...]
    costs: tuple[float, ...]
    """Each stage's multiply-adds for one pixel of the input."""
    layout: dict[str, Any] = {}  # noqa: RUF012
    weights: Published | None = None
    normalisation: Normalisation = IMAGENET
    prefix: str = ""
    """What the names of its tensors start with, in the file of a larger network."""

    @property
    def strides(self) -> tuple[int, ...]:
        return STRIDES[: len(self.channels)]

    @property
    def pretrained(self) -> bool:
        return self.weights is not None

    def training_cost(self, stages: int, frozen: int, head: float) -> float:
        """Estimates the multiply-adds of training on one pixel. Trained layers count thrice."""
        return sum(self.costs[:stages][:frozen]) + 3 * (sum(self.costs[frozen:stages]) + head)


DETR_WEIGHTS = Published(
    "facebook/detr-resnet-50",
    sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
)

_RESNET50 = BackboneKind(
    "resnet",
    channels=(256, 512, 1024, 2048),
    costs=(15664, 20480, 29184, 16128),
    layout={"blocks": (3, 4, 6, 3), "bottleneck": True},
    weights=Published("timm/resnet50.a1_in1k"),
)

BACKBONES = {
    "tiny": BackboneKind("tiny", channels=(32, 64, 128, 192), costs=(294, 864, 864, 540)),
    "resnet18": BackboneKind(
        "resnet",
        channels=(64, 128, 256, 512),
        costs=(11568, 8192, 8192, 8192),
        layout={"blocks": (2, 2, 2, 2), "bottleneck": False},
        weights=Published("timm/resnet18.a1_in1k"),
    ),
    "resnet50": _RESNET50,
    "resnet50-coco": _RESNET50._replace(
        weights=DETR_WEIGHTS, prefix="model.backbone.conv_encoder.model."
    ),
    "mobilenetv3": BackboneKind(
        "mobilenet",
        channels=(24, 40, 112, 960),
        costs=(3400, 1500, 2600, 1500),  # As timed, since depthwise layers wait for memory.
        weights=Published(
            "timm/mobilenetv3_large_100.ra_in1k",
            sha256="f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        ),
    ),
}

if TYPE_CHECKING:
    BackboneName = str
else:
    BackboneName = Literal[tuple(BACKBONES)]


def is_pretrained(backbone: str | None) -> bool:
    return backbone in BACKBONES and BACKBONES[backbone].pretrained
