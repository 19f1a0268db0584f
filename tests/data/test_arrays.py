import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.data.boxes import fingerprint

BOX = [10, 20, 50, 60]


def noise(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 80, 100, 3), np.uint8)


def test_images_and_labels_come_in_any_form(tmp_path):
    pixels = noise(3)
    Image.fromarray(pixels[2]).save(tmp_path / "a.png")
    images = [pixels[0], Image.fromarray(pixels[1]), tmp_path / "a.png"]
    boxes = [np.array([BOX]), [], [[50, 60, 10, 20], BOX]]
    for labels in ([np.array([1]), [], [0, 1]], [["cat"], [], ["dog", "cat"]]):
        dataset = data.from_arrays(images, boxes, labels, classes=["dog", "cat"])
        assert dataset.classes == ["dog", "cat"]
        assert dataset.column("labels").tolist() == [1, 0, 1]
        assert dataset.column("boxes").tolist() == [BOX] * 3
        np.testing.assert_array_equal([example.image for example in dataset], pixels)
        assert len(data.Splits(dataset).read().problems) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boxes": [[BOX]]}, "boxes: 1 entries for 2 images"),
        ({"labels": [[0], [0, 0]]}, r"labels\[1\]: expected a list of 1"),
        ({"labels": [[0], [2]]}, "the label 2 is not one of 0 to 1"),
        ({"labels": [[0], [-1]]}, "the label -1"),
        ({"labels": [["cat"], ["cow"]]}, "'cow' is not one of the classes"),
        ({"boxes": [[BOX], [BOX[:3]]]}, r"boxes\[1\]: expected the shape"),
        ({"boxes": [[BOX], [[0.1, 0.1, 0.5, 0.5]]]}, "not fractions"),
        ({"images": noise(2) / 255}, r"images\[0\].*uint8"),
        ({"images": noise(2).transpose(0, 3, 1, 2)}, r"not uint8 \[3, 80, 100\]"),
    ],
)
def test_mistakes_are_named(changes, message):
    given = {"images": noise(2), "boxes": [[BOX]] * 2, "labels": [[0], [1]]} | changes
    with pytest.raises(UserError, match=message):
        data.from_arrays(**given, classes=["cat", "dog"])


KINDS = {
    data.Splits: lambda n, seed: data.from_arrays(noise(n, seed), [[BOX]] * n, [["cat"]] * n),
    data.PeopleSplits: lambda n, seed: data.from_arrays(
        noise(n, seed), labels=100 * seed + np.arange(n) // 2
    ),
    data.SubjectSplits: lambda n, seed: data.from_arrays(
        noise(n, seed), points=np.tile([[10, 20], [50, 60]], (n, 1, 1)), classes=["a", "b"]
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_splits_take_data_in_memory(kind):
    make = KINDS[kind]
    given, drawn = kind({"train": make(40, 0), "valid": make(8, 1)}), kind(make(40, 0))
    assert list(map(len, given.for_training())) == [40, 8]
    assert list(map(len, drawn.for_training())) == [36, 4]
    assert given.fingerprint() != drawn.fingerprint() == kind(make(40, 0)).fingerprint()
    for other in KINDS.keys() - {kind}:
        with pytest.raises(UserError, match="this task takes"):
            other(make(4, 0))


def test_images_alone_have_no_objects():
    splits = data.Splits(data.from_arrays(noise(10)), need_labels=False)
    assert [len(part.column("labels")) for part in splits.for_training()] == [0, 0]
    assert splits.fingerprint() == fingerprint(*splits.for_training())
