"""What is past a limit is refused before its memory is spent, and nothing is written elsewhere."""

import os
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest

from jaxvision import data
from jaxvision.data.io import limits
from jaxvision.data.io.images import image_size
from tests.data.test_people import pictures, png, zipped
from tests.writers import picture, write

UNDER_A_CAP = """
import resource, sys
from jaxvision import UserError
from jaxvision.inspection import inspect_source

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 100_000_000,) * 2)
for source in sys.argv[1:]:
    try:
        print(inspect_source(source)["problems"])
    except UserError as error:
        print(error)
"""


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png(0)[24:29]
    return png(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + png(0)[33:]


def huge_picture(folder, side):
    write(folder / "a.txt", "0 .5 .5 .1 .1")
    write(folder / "classes.txt", "cat")
    (folder / "a.png").write_bytes(png_claiming(side, side))


def huge_file(folder, name, start):
    picture(folder / "a.jpg")
    write(folder / "classes.txt", "cat")
    path = write(folder / name, start)
    os.truncate(path, limits.MAX_FILE_BYTES[path.suffix] + 1)  # It takes no room on disk.


def entities(folder, encoding):
    levels = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    text = f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{levels}]><annotation>&e9;</annotation>'
    write(folder / "a.xml", "<annotation/>")
    picture(folder / "a.jpg")
    (folder / "b.xml").write_text(text, encoding)


def aliases(folder):
    levels = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(9))
    write(folder / "data.yaml", f"names: [cat]\na0: &a0 ha\n{levels}train: *a9")


def archive(folder, claimed, members=1, method=zipfile.ZIP_DEFLATED):
    """People, and `members` more files that each claim to unpack to `claimed` bytes."""
    folder.mkdir()
    with zipfile.ZipFile(folder / "faces.zip", "w") as file:
        for name, content in pictures().items():
            file.writestr(name, content)
        file.writestr("padding", bytes(3_100_000))
        for number in range(members):
            file.writestr(f"Ann/{number}.png", png(0), method)
            file.getinfo(f"Ann/{number}.png").file_size = claimed


CASES = [
    ("pixels than the limit", huge_picture, 13_300),
    ("pixels than the limit", huge_picture, 100_000),
    ("the limit for its kind", huge_file, "a.json", '{"images": [], "annotations": ['),
    ("the limit for its kind", huge_file, "a.csv", "file,x1,y1,x2,y2,label"),
    ("the limit for its kind", huge_file, "a.xml", "<annotation>"),
    ("the limit for its kind", huge_file, "a.txt", "0 .5 .5 .1 .1"),
    ("the limit for its kind", huge_file, "a.yaml", "names: [cat]"),
    ("declares entities", entities, "utf-8"),
    ("declares entities", entities, "utf-16"),
    ("aliases expand beyond", aliases),
    ("nested too deeply", lambda folder: write(folder / "a.yaml", "names:\n" + "- " * 100_000)),
    ("nested too deeply", lambda f: write(f / "instances.json", '{"info": ' + "[" * 2_000_000)),
    ("the limit is 600,000,000", archive, limits.MAX_MEMBER_BYTES + 1),
    ("200 times its size", archive, 500_000_000, 9),
    ("not packed with deflate", archive, 10, 1, zipfile.ZIP_BZIP2),
]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set from /proc")
def test_each_limit_is_enforced_with_100_mb_to_spare(tmp_path):
    folders = [tmp_path / str(number) for number in range(len(CASES))]
    for folder, (_, make, *arguments) in zip(folders, CASES, strict=True):
        make(folder, *arguments)
    output = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP, *folders], text=True)
    for line, folder, (cause, *_) in zip(output.splitlines(), folders, CASES, strict=True):
        assert str(folder) in line and cause in line


@pytest.mark.filterwarnings("error")
def test_a_150_megapixel_photograph_passes_without_a_warning():
    assert image_size(png_claiming(14_204, 10_652)) == (10_652, 14_204)


def test_no_archive_member_is_written_anywhere(tmp_path, command, monkeypatch):
    folder = tmp_path / "deep/er"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    outside = {name: png(0) for name in ("../../a/1.png", "..\\b\\1.png", f"{tmp_path}/c/1.png")}
    (folder / "faces.zip").write_bytes(zipped(pictures() | outside))
    assert command("inspect", "faces.zip", "--out", "sheet.png")[0] == 0
    assert {p.name for p in tmp_path.rglob("*")} == {"deep", "er", "faces.zip", "sheet.png"}
    assert not any(".." in name for name in data.PeopleSplits("faces.zip").read("train").groups)
