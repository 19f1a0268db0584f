"""A face network as a predictor: images of any size in, unit vectors out."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jaxvision import data, migration, ops, training
from jaxvision.backend import on_cpu
from jaxvision.data.identities.batches import ORIENTATIONS, orient
from jaxvision.data.io.images import ImageSource, image_size, read_image, without_profile
from jaxvision.errors import UserError
from jaxvision.faces import strangeness
from jaxvision.faces.alignment import COPY, Align, open_aligner
from jaxvision.faces.calibration import Calibration, is_recalibrated, read_calibration
from jaxvision.faces.finding import ALIGNMENT_VERSION, Aligned, FaceFinder
from jaxvision.faces.recovery import Known, recover
from jaxvision.faces.strangeness import Judgement, measure_limits
from jaxvision.faces.typicality import TypicalImages
from jaxvision.inference import Predictor, Prepared, is_several
from jaxvision.models.faces.facenet import FACENET, FaceNet
from jaxvision.models.faces.sface import SFACE, SFace
from jaxvision.models.faces.siamese import ClassCentres, PairHead, Siamese
from jaxvision.run import Run
from jaxvision.training.checkpoints import to_arrays

PUBLISHED_NETWORKS = (FACENET, SFACE)
"""Backbones that are a whole network, which is not built from `models.Backbone`."""
_SMALLEST_FACE = 12


@dataclasses.dataclass(frozen=True, kw_only=True)
class FacesSpec(training.BackboneSpec):
    TASK = "faces"

    image_size: int
    """The side of the square that every image becomes."""
    embedding_size: int = 128
    drawings: bool = False
    aligned: bool = False
    head: Literal["centres", "pairs"] | None = None
    """The weights that the loss needs: ArcFace's class centres, or the pair classifier."""
    people: int = 0
    """How many people have a centre."""
    identities: str = ""
    """A short hash of each one's name, with spaces between."""

    @property
    def orientations(self) -> int:
        return ORIENTATIONS if self.drawings else 1

    @property
    def views(self) -> int:
        """In how many orientations an image is embedded."""
        if self.backbone in PUBLISHED_NETWORKS:
            return 1  # So that its embeddings stay those of the library that it came from.
        return ORIENTATIONS if self.drawings else 2

    @property
    def output_size(self) -> int:
        return self.embedding_size * self.orientations

    @property
    def is_robust(self) -> bool:
        """Whether the threshold holds for any camera, so that images need not be typical."""
        return self.backbone == SFACE

    @property
    def has_signs(self) -> bool:
        """Whether the signs of `strangeness` apply. A stretched drawing is still the same one."""
        return not (self.is_robust or self.drawings)

    def prepare(self, source: ImageSource, align: Align | None = None) -> np.ndarray:
        """Reads an image as the network takes it. Profiles are ignored, so galleries stay valid."""
        if align:
            return align(without_profile(source), self.image_size)
        if self.drawings:
            return data.read_drawing(source, self.image_size)
        return read_image(source, size=(self.image_size, self.image_size), srgb=False)

    def _build_head(self, rngs: nnx.Rngs) -> ClassCentres | PairHead | None:
        if self.head == "centres":
            return ClassCentres(self.people * self.orientations, self.embedding_size, rngs=rngs)
        return PairHead(self.embedding_size) if self.head == "pairs" else None

    def build_backbone(self, own: Any, weights: Path | None, rngs: nnx.Rngs) -> Any:
        is_whole = self.backbone in PUBLISHED_NETWORKS and own is None
        return None if is_whole else super().build_backbone(own, weights, rngs)

    def build(self, backbone: Any, rngs: nnx.Rngs) -> Siamese | FaceNet | SFace:
        head = self._build_head(rngs)
        if self.backbone == FACENET:
            return FaceNet(head=head)
        if self.backbone == SFACE:
            return SFace(head=head, rngs=rngs)
        return Siamese(backbone, self.image_size, self.embedding_size, head=head, rngs=rngs)

    def predictor(self, model: Any, metrics: Mapping[str, Any]) -> "Embedder":
        return Embedder(model, self)

    def open(self, run: Run, model: Any) -> "Embedder":
        """Makes the embedder. BatchNorm stays unfolded, as galleries know it by its weights."""
        align = open_aligner(Run.open(run.folder / COPY)) if self.aligned else None
        embedder, validated = Embedder(model, self, align), training.best_figures(run)
        embedder.calibration = read_calibration(run.folder, lambda: embedder.fingerprint, validated)
        return embedder

    def class_axes(self) -> dict[str, training.ClassAxis]:
        classes = itertools.product(self.identities.split(), range(self.orientations))
        return {"head.centres": training.ClassAxis(0, list(classes))}


def _embed_views(model: Siamese, views: list[Array]) -> tuple[Array, Array]:
    """Gives unit vectors `[batch, views, size]`, and their mean squares before normalising."""
    images = jnp.stack(views, axis=1).reshape(-1, *views[0].shape[1:])
    if type(model) is Siamese:
        features = model.features(images)
        embeddings, power = ops.l2_normalize(features), jnp.square(features).mean(axis=1)
    else:
        embeddings, power = model(images), jnp.ones(len(images))
    embeddings = embeddings if model.whitening is None else model.whitening(embeddings)
    return embeddings.reshape(len(views[0]), len(views), -1), power.reshape(-1, len(views))


def _embed(spec: FacesSpec, model: Siamese, images: Array) -> Array:
    embeddings, _ = _embed_views(model, [orient(images, view) for view in range(spec.views)])
    # A mirrored face is the same face, so its views agree. A drawing's each tell something else.
    joined = embeddings.reshape(len(images), -1) if spec.drawings else embeddings.sum(axis=1)
    return ops.l2_normalize(joined)


def _examine(spec: FacesSpec, model: Siamese, images: Array) -> tuple[Array, Array, Array]:
    """Gives the embeddings, their mean cosine to stretched copies, and their power."""
    views = [orient(images, view) for view in range(spec.views)]
    embeddings, power = _embed_views(model, views + strangeness.stretched(images))
    own, copies = jnp.split(embeddings, [spec.views], axis=1)
    to_stretched = (own[:, 0] * copies.mean(axis=1)).sum(axis=1)
    return ops.l2_normalize(own.sum(axis=1)), to_stretched, power[:, 0]


class _Examiner(Predictor[tuple]):
    """Embeds prepared images, and gives the signs of their strangeness too."""

    def __init__(self, embedder: "Embedder") -> None:
        batch_size = max(embedder.batch_size // 2, 1)
        super().__init__(embedder.model, _examine, embedder.spec, batch_size=batch_size)
        self.spec = embedder.spec
        self._patterns: np.ndarray | None = None

    def prepare(self, image: Any) -> Prepared:
        return Prepared(image)

    def _columns(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        rows = self.stream_prepared(self.prepare(images[i]) for i in range(len(images)))
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def _mean_pattern(self, singly: bool) -> np.ndarray:
        """Gives the mean embedding of random patterns, in the shape that is compiled already."""
        if self.spec.backbone in PUBLISHED_NETWORKS:  # Its faces are not centred about zero.
            return np.zeros(self.spec.output_size, np.float32)
        patterns = strangeness.random_patterns(self.spec.image_size)
        batches = [[pattern] for pattern in patterns] if singly else [patterns]
        total = np.concatenate([self._columns(batch)[0] for batch in batches]).sum(axis=0)
        return total / np.linalg.norm(total)

    def examine(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        embeddings, to_stretched, power = self._columns(images)
        if self._patterns is None:
            self._patterns = self._mean_pattern(singly=len(images) == 1)
        return embeddings, strangeness.signs_of(to_stretched, embeddings @ self._patterns, power)


def name_of(image: ImageSource) -> str:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else "image data"


class Face(NamedTuple):
    """A face in an image. A model that finds no faces takes the whole image for one."""

    box: np.ndarray
    """`xyxy` in the image's pixels."""
    points: np.ndarray | None
    """`[5, 2]`: the eyes, the nose's tip and the corners of the mouth."""
    embedding: np.ndarray
    dominant: bool
    """Whether it clearly leads the image's other faces by size and centrality."""
    judgement: Judgement

    @property
    def doubt(self) -> str | None:
        """Why the model's threshold does not hold for it at all. Such a face matches nobody."""
        return None if self.judgement.trust else self.judgement.cause


class Embedder(Predictor[np.ndarray]):
    """Embeds an image of one face, or a list of them: uint8 arrays, Pillow images or paths.

    A model that finds faces takes each image's most prominent one, and refuses an image with none.
    """

    TASK = "faces"
    calibration: Calibration | None = None
    """Set when a run is loaded. An imported model has none at first."""

    def __init__(
        self, model: Siamese | FaceNet | SFace, spec: FacesSpec, align: Align | None = None
    ) -> None:
        # Only a few of SFace's large feature maps fit a CPU's cache.
        views = (4 if spec.backbone == SFACE else 32) if on_cpu() else 512
        super().__init__(model, _embed, spec, batch_size=views // spec.views)
        self.spec, self.align = spec, align
        self.finder = align if isinstance(align, FaceFinder) else None

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal only for models whose embeddings can be compared."""
        digest = hashlib.sha256(f"{self.spec.image_size} {self.spec.drawings}".encode())
        weights = to_arrays(self.weights)
        scales = migration.version_1_scales(list(weights))
        if self.finder:
            digest.update(f"aligned {ALIGNMENT_VERSION}".encode())
            weights |= to_arrays({"finder": self.finder.detector.weights})
        for name, weight in weights.items():
            digest.update(np.asarray(weight * scales.get(name, 1), "<f4").tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def known(self) -> Known:
        """What the images look like that the threshold was measured on, as far as can be told."""
        if not self.run or self.spec.is_robust:
            return Known()
        typical = TypicalImages.read(self.run.folder)
        if typical or is_recalibrated(self.run.folder):  # Perhaps on another camera than its own.
            return Known(typical)
        prepare = partial(self.spec.prepare, align=self.align)
        return recover(
            self.run, self.fingerprint, prepare, lambda val: measure_limits(self.examine(val)[1])
        )

    @cached_property
    def _examiner(self) -> _Examiner:
        return _Examiner(self)

    @cached_property
    def face(self) -> "MainFace":
        """A predictor of each image's most prominent `Face`, as in `embedder.face(image)`."""
        return MainFace(self)

    @cached_property
    def faces(self) -> "EveryFace":
        """A predictor of each image's list of faces, the most prominent first."""
        return EveryFace(self)

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise UserError(
                "an imported model has no threshold until it is calibrated; "
                "run `jaxvision faces calibrate RUN --data PEOPLE`"
            )
        return self.calibration

    def locate(self, image: ImageSource, *, every: bool = False) -> list[Aligned]:
        """Gives an image's most prominent face as the network takes it, or every one, or none."""
        if not self.finder:
            pixels = self.spec.prepare(image, self.align)
            return [Aligned(pixels, np.array([0, 0, *image_size(image)[::-1]], np.float32))]
        if every:
            return self.finder.every_face(image, self.spec.image_size)
        return [face] if (face := self.finder.main_face(image, self.spec.image_size)) else []

    def prepare(self, image: ImageSource) -> Prepared:
        if self.finder:
            return Prepared(_require_face(image, self.locate(image))[0].pixels)
        return Prepared(self.spec.prepare(image, self.align))

    def example(self, size: tuple[int, int]) -> np.ndarray:
        return np.zeros((self.spec.image_size, self.spec.image_size, 3), np.uint8)

    def __call__(self, images: Any, **options: Any) -> np.ndarray:
        """Gives `[size]` for an image, `[images, size]` for a list."""
        embeddings = np.array(super().__call__(images, **options), np.float32)
        return embeddings.reshape(-1, self.spec.output_size) if is_several(images) else embeddings

    def embed_prepared(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Embeds images that `spec.prepare` made."""
        return np.stack(list(self.stream_prepared(Prepared(images[i]) for i in range(len(images)))))

    def examine(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Works as `embed_prepared`, and also gives each image's signs of `strangeness`, if any."""
        if self.spec.has_signs:
            return self._examiner.examine(images)
        return self.embed_prepared(images), np.zeros((len(images), 0))


def _require_face(image: ImageSource, faces: list[Aligned]) -> list[Aligned]:
    if not faces:
        raise UserError(f"{name_of(image)}: found no face in it")
    return faces


class EveryFace(Predictor[Any]):
    """Finds, aligns and embeds faces, and gives a list of `Face` for each image."""

    TASK = "faces"

    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder.model, _embed, embedder.spec, batch_size=embedder.batch_size)
        self.embedder = embedder

    def prepare(self, image: ImageSource) -> Prepared:
        return Prepared(self.embedder.locate(image, every=True))

    def stream_prepared(self, prepared: Iterable[Any], **options: Any) -> Iterator[Any]:
        """Embeds the faces of several images together, so that the batches are full."""
        for window in itertools.batched(prepared, 4 * self.depth):
            crops = [face.pixels for x in window if isinstance(x, Prepared) for face in x.inputs]
            examined = zip(*self.embedder.examine(crops), strict=True) if crops else iter(())
            for item in window:
                yield self._result(item.inputs, examined) if isinstance(item, Prepared) else item

    def _result(self, faces: list[Aligned], examined: Iterator[tuple]) -> Any:
        return [
            Face(face.box, face.points, embedding, face.dominant, self._judge(face, signs))
            for face, (embedding, signs) in zip(faces, examined, strict=False)
        ]

    def _judge(self, face: Aligned, signs: np.ndarray) -> Judgement:
        (typical, limits), calibration = self.embedder.known, self.embedder.calibration
        if self.embedder.finder and (face.box[2:] - face.box[:2]).max() < _SMALLEST_FACE:
            return Judgement(0, f"its face is smaller than {_SMALLEST_FACE} pixels")
        if typical and (doubt := typical.doubt(face.pixels)):
            return Judgement(0, doubt)
        if calibration and len(signs):
            return strangeness.judge(signs, calibration._replace(**limits or {}))
        return Judgement()


class MainFace(EveryFace):
    """Gives each image's most prominent `Face`, and refuses an image that has none."""

    def prepare(self, image: ImageSource) -> Prepared:
        return Prepared(_require_face(image, self.embedder.locate(image)))

    def _result(self, faces: list[Aligned], examined: Iterator[tuple]) -> Face:
        return super()._result(faces, examined)[0]
