"""Valid files, damaged at random, give a right answer or a UserError, and nothing else."""

import io
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.detection.scoring import read_results
from tests import writers
from tests.data.test_people import PAIRS, pictures, write, zipped

JUNK = [b"", b"-", b"nan", b"1e999", b"9" * 400, b"null", b"[]", b"{}", b"\0", b"\xff", b"\n"]
JUNK += [b'"', b",", b" ", b"<", b"&", b"*", b":", b"/", b"..", b"0", b"7", b"\xc2\xb2"]
NAMES = ["cat", "dog"]


def damaged(content, rng):
    """One word or byte replaced with junk, or the end cut off."""
    spans = [word.span() for word in re.finditer(rb"[\w.]+", content)]
    place = rng.integers(len(content))
    start, end = [spans[rng.integers(len(spans))], (place, place + 1), (place, len(content))][
        rng.choice(3, p=[0.5, 0.4, 0.1])
    ]
    return content[:start] + JUNK[rng.integers(len(JUNK))] + content[end:]


def outcomes(files, read, tries):
    """What `read` gives for each damaged file that it accepts, with that file's two contents."""
    rng, refused = np.random.default_rng(0), 0
    for path in rng.choice(sorted(files), tries):
        whole = path.read_bytes()
        path.write_bytes(broken := damaged(whole, rng) if whole.strip() else whole)
        try:
            yield read(), whole, broken
        except UserError as error:
            refused += 1
            assert str(path.parents[-3]) in str(error)
        path.write_bytes(whole)
    assert 0 < refused < tries


def small_set():
    boxes = [[[11, 12, 41, 32], [23, 14, 53, 44]], [[15, 26, 35, 56]], [[17, 18, 57, 38]]]
    common = {"origin": "", "locate": lambda: np.zeros((64, 64, 3), np.uint8), "size": (64, 64)}
    examples = [
        data.Example.of(id=id, boxes=own, labels=[id % 2, 1][: len(own)], **common)
        for id, own in enumerate(boxes)
    ]
    return data.Dataset(examples, NAMES)


def objects_in(root):
    dataset = data.load(root)
    assert all(example.checked_source() for example in dataset)
    assert set(dataset.column("labels").tolist()) <= set(range(len(dataset.classes)))
    boxes = dataset.column("boxes")
    assert np.isfinite(boxes).all() and (boxes[:, 2:] >= boxes[:, :2]).all()
    return Counter(map(tuple, boxes.round(3).tolist())), dataset.problems


@pytest.mark.parametrize(
    "writer",
    [
        writers.as_voc,
        writers.as_coco,
        writers.as_ultralytics,
        writers.as_darknet,
        writers.as_cvat,
        writers.as_roboflow_createml,
        writers.as_csv,
        writers.as_labelme,
        writers.as_kitti,
    ],
)
def test_damaged_labels(tmp_path, writer):
    writer(tmp_path, "train", small_set())
    original, _ = objects_in(tmp_path)
    files = [path for path in tmp_path.rglob("*.*") if path.suffix != ".png"]
    for (read, problems), whole, broken in outcomes(files, lambda: objects_in(tmp_path), 120):
        # Junk may be a fair value, but then it changes one box. Only a cut file loses boxes.
        is_cut = len(broken.rstrip().splitlines()) < len(whole.rstrip().splitlines())
        assert (read - original).total() <= 1, broken
        assert read.total() == original.total() or is_cut or problems, broken


def test_damaged_results(tmp_path):
    text = '[{"image_id": 2, "category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.5}]'
    file, dataset = writers.write(tmp_path / "results.json", text), small_set()
    for found, _, broken in outcomes([file], lambda: read_results(file, dataset), 150):
        values = np.column_stack(found)[0].tolist()
        assert np.isfinite(values).all(), broken
        x, y, u, v = values[1:5]
        written = map(float, re.findall(rb"-?\d[\d.]*", broken))
        assert [values[0], values[5], x, y, u - x, v - y, values[6]] == pytest.approx(list(written))


def test_damaged_lists_and_archives_of_people(tmp_path):
    runs = {"run/test/x.png": "", "run/training/a.png": ""}
    lists = {"pairsDevVal.txt": PAIRS, "peopleDevTrain.txt": "1\n李\t2\n"}
    lists["run/class_labels.txt"] = "run/test/x.png run/training/a.png\n"
    write(tmp_path, runs | lists | {"faces.zip": zipped(pictures())})

    def read():
        val = data.PeopleSplits(tmp_path).read("val")
        return [[val.faces[i].read(data.read_image)[0, 0, 0] for i in pair] for pair in val.pairs]

    for tones, _, broken in outcomes([tmp_path / n for n in (*lists, "faces.zip")], read, 150):
        assert tones == [[1, 2], [2, 11]], broken


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff", "bmp", "gif", "ppm"])
def test_damaged_images(tmp_path, format):
    exif, file = Image.Exif(), io.BytesIO()
    exif.update({274: 6, 271: "Maker", 282: 72.0})
    Image.linear_gradient("L").resize((12, 8)).convert("RGB").save(file, format, exif=exif)
    path = write(tmp_path, {"image": file.getvalue()}) / "image"

    def read():
        size = data.io.images.image_size(path)
        return size, data.read_image(path).shape if max(size) < 999 else (*size, 3)

    for (size, shape), _, broken in outcomes([path], read, 100):
        assert shape == (*size, 3), broken
