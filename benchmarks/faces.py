"""`yunet` and `sface` beside OpenCV's two classes, in scores and in speed.

    python -m benchmarks.faces scores DATA

DATA holds `lfw_photos/{people,test}`, `lfwcrop` and `wider_faces`. `JAXVISION_WEIGHTS` names the
folder with the two published files.
"""

import os
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import tyro
from onnx.reference import ReferenceEvaluator
from PIL import Image

import jaxvision
from benchmarks.generated import SCRATCH, real_data
from benchmarks.timing import (
    JAXVISION,
    Row,
    print_header,
    print_row,
    time_calls,
    time_command,
    time_once,
)
from jaxvision import faces, metrics, ops
from jaxvision.config.pretrained import PRETRAINED
from jaxvision.data import PeopleSplits, read_image
from jaxvision.data.boxes.splits import Splits
from jaxvision.detection.evaluation import EVALUATION_THRESHOLDS, as_columns, detect_dataset
from jaxvision.detection.predictor import Detections
from jaxvision.detection.scoring import score_detections


def _published(name: str) -> str:
    return str(Path(os.environ["JAXVISION_WEIGHTS"], PRETRAINED[name].weights.file))


def _write_as_float32(source: str, target: str) -> None:
    """Folds the operators that unpack SFace's int8 kernels, which OpenCV cannot run."""
    graph = (model := onnx.load(source)).graph
    known = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in list(graph.node):
        if known.keys() >= set(node.input):
            inputs = {name: known[name] for name in node.input}
            known[node.output[0]] = np.asarray(ReferenceEvaluator(node).run(None, inputs))[0]
            graph.node.remove(node)
    used = {name for node in graph.node for name in node.input} & known.keys()
    del graph.initializer[:], graph.input[1:]
    graph.initializer.extend(onnx.numpy_helper.from_array(known[name], name) for name in used)
    onnx.save(model, target)


class OpenCv:
    """Finds and embeds with OpenCV. It takes the most central face, which suits LFW best."""

    def __init__(self, *, score: float = 0.5, iou: float = 0.3) -> None:
        cv2.setNumThreads(-1)  # Importing Ultralytics turns them off.
        self.finder = cv2.FaceDetectorYN.create(_published("yunet"), "", (250, 250), score, iou)
        with tempfile.NamedTemporaryFile(suffix=".onnx") as plain:
            _write_as_float32(_published("sface"), plain.name)
            self.embedder = cv2.FaceRecognizerSF.create(plain.name, "")

    def find(self, image: np.ndarray) -> np.ndarray:
        self.finder.setInputSize(image.shape[1::-1])
        rows = self.finder.detect(image)[1]
        return np.zeros((0, 15), np.float32) if rows is None else rows

    def embed(self, image: np.ndarray) -> np.ndarray:
        """Gives zeros, which are far from any face, for an image that shows none."""
        if not len(rows := self.find(image)):
            return np.zeros(128, np.float32)
        offsets = np.abs(2 * rows[:, :2] + rows[:, 2:4] - image.shape[1::-1]).sum(axis=1)
        feature = self.embedder.feature(self.embedder.alignCrop(image, rows[offsets.argmin()]))[0]
        return feature / np.linalg.norm(feature)

    def embed_files(self, paths: list[Path]) -> np.ndarray:
        """Shrinks a large portrait, in which YuNet would miss the face, to 640 pixels."""
        images: Iterator[Any] = (cv2.imread(str(path)) for path in paths)
        scaled = ((x, min(1, 640 / max(x.shape))) for x in images)
        return np.stack([self.embed(cv2.resize(x, None, fx=f, fy=f)) for x, f in scaled])


def _bgr(source: Any) -> np.ndarray:
    return read_image(source)[..., ::-1].copy()


def _pair_accuracy(peer: OpenCv, source: Path) -> float:
    people = PeopleSplits(source).read("test")
    pairs = np.asarray(people.pairs)
    rows = {index: peer.embed(people.faces[index].read(_bgr)) for index in np.unique(pairs)}
    distances = np.array([2 - 2 * rows[a] @ rows[b] for a, b in pairs])
    return metrics.fold_accuracies(distances, np.equal(*people.labels[pairs.T])).mean()


def _wider_ap50(peer: OpenCv, source: Path) -> tuple[float, float]:
    dataset, theirs = Splits(source).read("val"), []
    for example in dataset:
        rows = peer.find(_bgr(example.checked_source()))[:1000]
        boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
        theirs.append(Detections(boxes, rows[:, -1], np.zeros(len(rows), int)))
    ours = detect_dataset(jaxvision.load("yunet"), dataset)
    both = ours, as_columns(theirs, ["face"], dataset)
    first, second = (score_detections(dataset, found).figures["ap50"] for found in both)
    return first, second


def _open_set(embeddings: np.ndarray, labels: np.ndarray, threshold: float) -> str:
    """Enrols 100 people from one photograph each and asks about all others, in 50 draws."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(50):
        people = rng.permutation(np.unique(labels))[:100]
        enrolled = [rng.choice(np.flatnonzero(labels == person)) for person in people]
        queries = np.delete(np.arange(len(labels)), enrolled)
        distances = 2 - 2 * embeddings[queries] @ embeddings[enrolled].T
        found = metrics.open_set(distances, labels[queries], people, threshold)
        shares.append((found.identified, found.false_accepts))
    return "{:.1%}; {:.1%}".format(*np.mean(shares, axis=0))


def _group_f1(sface: faces.Embedder, paths: list[Path], labels: np.ndarray) -> float:
    """Scores the central face of each photograph, as the people behind it have no labels."""
    central: dict[Any, tuple[float, int]] = {}
    for number, members in enumerate(faces.group(sface, paths)):
        for path, face in members:
            offset = np.abs(face.box[:2] + face.box[2:] - 250).sum()
            central[path] = min(central.get(path, (np.inf, 0)), (offset, number))
    groups = np.array([central.get(path, (0, -1 - i))[1] for i, path in enumerate(paths)])
    joined, same = (np.triu(x[:, None] == x, 1) for x in (groups, labels))
    return 2 * (joined & same).sum() / (joined.sum() + same.sum())


def scores(data: Path, /) -> None:
    """Measures how right the answers are."""
    sface, peer = jaxvision.load("sface"), OpenCv()
    print_header("score", "ours", "OpenCV")
    eager = OpenCv(
        score=EVALUATION_THRESHOLDS["score_threshold"], iou=EVALUATION_THRESHOLDS["iou_threshold"]
    )
    print_row("WIDER FACE, AP50", *(f"{x:.4f}" for x in _wider_ap50(eager, data / "wider_faces")))
    paths = sorted((data / "lfw_photos" / "people").glob("*/*.jpg"))
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    ours = _open_set(sface(paths), labels, sface.calibration.threshold_for(100))
    theirs = _open_set(peer.embed_files(paths), labels, 2 - 2 * 0.363)  # Its documented cosine.
    print_row("100 enrolled: named rightly; strangers named", ours, theirs)
    print_row("`group`, pairwise F1", f"{_group_f1(sface, paths, labels):.3f}", "")
    for source in (data / "lfw_photos" / "test", data / "lfwcrop"):
        both = jaxvision.evaluate(sface, source)["accuracy"], _pair_accuracy(peer, source)
        print_row(f"pair accuracy, {source.relative_to(data)}", *(f"{x:.3f}" for x in both))


def _photographs() -> list[Path]:
    """Lists 100 photographs of 250 pixels."""
    return sorted(real_data("lfw_photos/people").glob("*/*.jpg"))[::8][:100]


@cache
def _sface() -> faces.Embedder:
    return jaxvision.load("sface")


def _portraits(paths: list[Path]) -> list[Path]:
    """Enlarges some photographs to 12 megapixels, with a camera's noise, and repeats them."""
    noise = np.random.default_rng(0).integers(8, size=(4000, 3000, 1), dtype=np.uint8)
    for path in paths[:4]:
        image = np.asarray(Image.open(path).resize((3000, 4000), box=(31, 0, 219, 250)))
        Image.fromarray(np.minimum(image, 248) + noise).save(SCRATCH / path.name, quality=90)
    return [SCRATCH / path.name for path in paths[:4]] * (len(paths) // 4)


def sface() -> Iterator[Row]:
    small, peer = _photographs(), OpenCv()
    for size, paths in (("250 pixels", small), ("12 megapixels", _portraits(small))):
        for files, calls in ((paths[:1], 15), (paths, 1)):
            ours = time_calls(partial(_sface(), files), calls=calls)
            time_peer = partial(time_calls, calls=calls) if calls > 1 else time_once
            theirs = time_peer(partial(peer.embed_files, files))
            assert np.median((ours.result * theirs.result).sum(axis=1)) > 0.8, "embeddings differ"
            work = f"`sface`, from file to embedding, {len(files)} of {size}"
            yield Row(work, ours, theirs, "OpenCV")


def identify() -> Iterator[Row]:
    photograph, rng = _photographs()[0], np.random.default_rng(0)
    with faces.Recognizer(_sface(), Path(tempfile.mkdtemp(dir=SCRATCH), "people.db")) as gallery:
        gallery.enroll("wanted", photograph)
        strangers = np.asarray(ops.l2_normalize(rng.normal(size=(100_000, 128))))
        gallery.add(list(map(str, range(len(strangers)))), strangers)
        ours = time_calls(lambda: gallery.identify(photograph))
    assert ours.result.name == "wanted"
    yield Row(f"`identify` a photograph among {len(strangers):,} people", ours)


def group_command() -> Iterator[Row]:
    command = *JAXVISION, "faces", "group", "sface", *(paths := _photographs()), "--json"
    yield Row(f"`faces group sface`, {len(paths)} photographs, second use", time_command(command))


def compare_command() -> Iterator[Row]:
    command = *JAXVISION, "faces", "compare", "sface", *_photographs()[:2], "--json"
    yield Row("`faces compare sface`, second use", time_command(command))


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"scores": scores})
