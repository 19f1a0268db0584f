"""A run knows its images by their content, whatever they are called and wherever they lie."""

import shutil

import pytest
from PIL import Image

from jaxvision import UserError, data, training
from jaxvision.config import YoloConfig
from jaxvision.run import Run
from jaxvision.training import leakage
from tests.data.test_holdout import as_jpeg, scene


def write_set(folder, seeds, name="{}.png", prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        Image.fromarray(scene(seed)).save(folder / name.format(seed))
    rows = "".join(f"{prefix}{name.format(seed)},cat,{seed + 1},2,99,60\n" for seed in seeds)
    (folder / "labels.csv").write_text("file,class,x1,y1,x2,y2\n" + rows)
    return str(folder)


def begin(out, source, kind=data.Splits, init=None):
    """Does to a run all that training does with its data."""
    config = YoloConfig(data=source if isinstance(source, str) else None, out=out, init=init)
    request = training.Request(config=config, run=Run.for_training(config), data=source)
    splits = request.open_data(kind)
    request.run.use_data(splits.fingerprint())
    out.mkdir(exist_ok=True)
    request.run.save()
    leakage.recorder(splits, request.init, kind)(out)
    return request.run, splits.for_training()[1]


def seeds(dataset):
    return sorted(int(box[0]) - 1 for box in dataset.column("boxes"))


def scored(run, source=None, split=None):
    name, dataset, counts = leakage.Leakage(run, data.Splits, source).for_evaluation(split)
    return name, seeds(dataset), counts


@pytest.fixture
def trained(tmp_path):
    run, val = begin(tmp_path / "run", write_set(tmp_path / "set", range(40)))
    return run, seeds(val)


def test_the_held_out_images_are_scored_under_any_name(tmp_path, trained):
    run, held_out = trained
    assert scored(run) == ("val", held_out, {}) and len(held_out) == 4
    write_set(tmp_path / "set", range(40), prefix="images/")
    assert scored(run) == ("val", held_out, {"left_out": 36})
    copy = write_set(tmp_path / "copy", range(1, 43), "photo {}.jpg")
    assert scored(run, copy)[1] == [*(seed for seed in held_out if seed), 40, 41, 42]
    with pytest.raises(UserError, match="trained on 36 of these 36 images"):
        scored(run, write_set(tmp_path / "seen", set(range(40)) - set(held_out)))


def test_a_named_split_is_whole_and_its_overlap_is_counted(tmp_path, trained):
    run, _ = trained
    assert scored(run, split="train") == ("train", list(range(40)), {"trained_on": 36})
    write_set(tmp_path / "other/train", [60])
    write_set(tmp_path / "other/test", range(50))
    assert scored(run, tmp_path / "other") == ("test", list(range(50)), {"trained_on": 36})
    assert scored(run, tmp_path / "other/train") == ("train", [60], {})


def test_a_run_resumes_on_moved_data_and_not_on_other_images(tmp_path, trained):
    moved = shutil.move(tmp_path / "set", tmp_path / "moved")
    run, val = begin(tmp_path / "run", str(moved))
    assert (seeds(val), Run.open(run.folder).settings["data"]) == (trained[1], str(moved))
    for path in moved.glob("*.png"):
        Image.fromarray(scene(99)).save(path)
    with pytest.raises(UserError, match="the data has changed"):
        begin(tmp_path / "run", str(moved))


def test_what_an_earlier_run_trained_on_counts_too(tmp_path, trained):
    source = write_set(tmp_path / "more", range(80), "new {}.png")
    run, val = begin(tmp_path / "later", source, init=trained[0].folder)
    unseen = [seed for seed in seeds(val) if seed >= 40 or seed in trained[1]]
    assert scored(run)[1] == unseen and len(unseen) < len(val)


def test_a_released_run_keeps_its_split_and_is_known_by_its_data(tmp_path):
    source = write_set(tmp_path / "set", range(40))
    for seed in range(20):  # Twins, which a new split would keep together.
        shutil.copy(f"{source}/{seed}.png", f"{source}/{seed + 20}.png")
    released = data.Splits(source).as_released()
    run = Run.for_training(YoloConfig(data=source, out=tmp_path / "run"))
    run.use_data(released.fingerprint())
    assert released.fingerprint() != data.Splits(source).fingerprint()
    assert leakage.settle_split(run, None, data.Splits(source)).held_out() == released.held_out()
    assert scored(run) == ("val", seeds(released.for_training()[1]), {})
    assert scored(run, write_set(tmp_path / "copy", [1, 2, 50], "{}.jpg"))[1] == [50]
    write_set(tmp_path / "set", range(39))
    with pytest.raises(UserError, match="no record of its images"):
        scored(run)


def test_people_saved_again_are_left_out_with_their_other_images(tmp_path):
    people = data.from_arrays([scene(i) for i in range(40)], labels=[i // 2 for i in range(40)])
    run, val = begin(tmp_path / "run", people, data.PeopleSplits)
    images = [as_jpeg(scene(i if i % 2 else 100 + i)) for i in range(40)]
    again = data.from_arrays(images, labels=[i // 2 for i in range(40)])
    _, rest, counts = leakage.Leakage(run, data.PeopleSplits, again).for_evaluation(None)
    assert (rest.groups.keys(), counts) == (val.groups.keys(), {"left_out": 36})


def test_the_synthetic_keypoints_have_their_released_fingerprint():
    assert data.SubjectSplits("synthetic").fingerprint() == "caeaf06ba1214b7d5e9e2362fcea32de"
