"""`jaxvision predict` on videos, and writing labels."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import jaxvision
from jaxvision import data
from jaxvision.cli.output import print_json_list, print_prediction
from jaxvision.data.io.outputs import write_image
from jaxvision.data.io.video import Video, VideoWriter
from jaxvision.inference.files import predict_files
from jaxvision.threads import map_ahead, prefetch


@pytest.fixture
def run(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return runs("yolo")


def scenes(count):
    return [example.image for example in data.load("synthetic", "test")[:count]]


def write_video(name, frames):
    with VideoWriter(Path(name), 12.5) as writer:
        for frame in frames:
            writer.write(frame)


def test_each_frame_of_a_video_is_drawn_and_reported_in_order(run, command):
    write_video("a:b.mp4", scenes(11))
    write_image(Path("a:b.png"), scenes(1)[0])
    status, out, _ = command("predict", run, "a:b.mp4", "a:b.png", "--out", "out", "--json")
    results, detector = json.loads(out), jaxvision.load(run)
    assert (status, [result.get("frame") for result in results]) == (0, [*range(11), None])
    frames, drawn = list(Video("a:b.mp4").frames()), Video("out/a:b.mp4")
    assert np.abs(np.float32(frames) - scenes(11)).mean() < 6
    assert drawn.rate == 12.5
    rows = zip(frames, detector(frames), results[:11], drawn.frames(), strict=True)
    for frame, found, result, picture in rows:
        assert [one["score"] for one in result["detections"]] == pytest.approx(found.scores)
        wanted = np.float32(detector.draw(frame, found))
        assert np.abs(picture - wanted).mean() < np.abs(picture - np.float32(frame)).mean()


def test_bad_videos_are_reported_and_the_rest_is_done(run, command):
    Path("text.mp4").write_text("not a video")
    for name in ("cut.avi", "whole.avi"):
        write_video(name, scenes(12))
    os.truncate("cut.avi", Path("cut.avi").stat().st_size // 2)
    status, _, said = command("predict", run, "text.mp4", "cut.avi", "whole.avi", "--out", "out")
    first, second = (line for line in said.splitlines() if line.startswith("error"))
    assert (status, first) == (2, "error: text.mp4: not a video that FFmpeg reads")
    assert "cut.avi: the video breaks off after" in second
    assert Video("out/whole.mp4").length == 12


@pytest.mark.parametrize("given", ["clip.mp4", "clip.mov"])
def test_a_users_video_is_never_overwritten(run, command, given):
    for name in ("clip.mp4", "clip.mov"):
        write_video(name, scenes(2))
    before = Path("clip.mp4").read_bytes()
    status, _, said = command("predict", run, given, "--out", ".")
    assert (status, "would be overwritten" in said) == (2, True)
    assert Path("clip.mp4").read_bytes() == before


def interrupted(items):
    yield from items
    raise KeyboardInterrupt


def test_an_interruption_leaves_the_earlier_video_and_whole_json(run, capsys):
    write_video("clip.mp4", scenes(2))
    with pytest.raises(KeyboardInterrupt):
        write_video("clip.mp4", interrupted(scenes(1)))
    assert (list(Path().iterdir()), Video("clip.mp4").length) == ([Path("clip.mp4")], 2)
    with pytest.raises(KeyboardInterrupt):
        print_json_list(interrupted([1, 2]))
    assert json.loads(capsys.readouterr().out) == [1, 2]


def test_odd_names_are_printed_with_escapes(capsys):
    print_prediction({"image": "caf\udce9.jpg", "detections": [{"label": "\x1b[2J"}]})
    assert capsys.readouterr().out == "caf\\udce9.jpg\n  \\x1b[2J\n"


def test_threads_stay_a_few_items_ahead():
    drawn = []
    source = (drawn.append(number) or number for number in range(100))
    for number in map_ahead(abs, prefetch(source, 3), 2):
        assert number < len(drawn) <= number + 7
    assert number == 99


def test_the_network_goes_on_while_an_image_is_drawn(run, tmp_path):
    detector, names = jaxvision.load(run), [f"{number}.png" for number in range(8)]
    for name, scene in zip(names, scenes(8), strict=True):
        write_image(Path(name), scene)
    stream, all_found = detector.stream, threading.Event()

    def watched(images):
        yield from stream(images)
        all_found.set()

    def draw(image, _):
        assert all_found.wait(30)
        return image

    detector.stream, outs = watched, [tmp_path / f"drawn-{name}" for name in names]
    reports = predict_files(detector, names, outs, describe=lambda _: {}, draw=draw)
    assert [report["image"] for report in reports] == names


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_labels_read_back_as_the_detections(run, command, format):
    arguments = "predict", run, "synthetic", "--labels", "found", "--label-format", format
    results = json.loads(command(*arguments, "--json")[1])
    dataset = data.load("found")
    assert len(dataset) == len(results) == 8
    for example, result in zip(dataset, results, strict=True):
        np.testing.assert_array_equal(example.image, data.read_image(result["image"]))
        boxes, names = zip(*((d["box"], d["label"]) for d in result["detections"]), strict=True)
        np.testing.assert_allclose(example.boxes, boxes, atol=1e-3)
        assert [dataset.classes[label] for label in example.labels] == list(names)
    status, out, said = command(*arguments)
    assert (status, out, "never overwritten" in said) == (2, "", True)


def test_labels_need_a_detector_and_images(run, runs, command):
    write_video("clip.mp4", scenes(1))
    assert "--labels needs images" in command("predict", run, "clip.mp4", "--labels", "a")[2]
    assert "finds no boxes" in command("predict", runs("faces"), "synthetic", "--labels", "a")[2]
