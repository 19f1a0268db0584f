import os
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from jaxvision import UserError
from jaxvision.faces import Gallery


def unit_rows(count, seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, 128))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.fixture
def gallery(tmp_path):
    with Gallery(tmp_path / "who? #1.db", "weights-a") as gallery:
        gallery.add("Ann", unit_rows(2))
        yield gallery


def test_names_are_data(gallery):
    names = ["O'Brien", "李", "../x", "007", "7", "%", "x'); DROP TABLE faces; --", "ann", "Zoë"]
    gallery.add(names, rows := unit_rows(len(names), seed=1))
    assert gallery.people() == {"Ann": 2} | dict.fromkeys(names, 1)
    assert [gallery.everyone().nearest(row) for row in rows] == [(name, 0) for name in names]
    assert gallery.remove("%") == gallery.remove("Zoe\u0308") == 1
    assert list(gallery.path.parent.iterdir()) == [gallery.path]


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\x1b[2J", "\udc80"])
def test_a_bad_name_among_good_ones_changes_nothing(gallery, name):
    with pytest.raises(UserError, match="cannot be a name"):
        gallery.add(["Bob", name], unit_rows(2))
    assert gallery.people() == {"Ann": 2}


def test_only_the_owner_can_read_the_file(gallery, tmp_path):
    (tmp_path / "touched.db").touch(0o644)
    with Gallery(tmp_path / "touched.db", "weights-a") as touched:
        touched.add("Ann", unit_rows(1))
    assert {stat.S_IMODE(g.path.stat().st_mode) for g in (gallery, touched)} == {0o600}


def test_removing_leaves_no_trace_in_the_file(gallery):
    secret = unit_rows(30, seed=1)
    for index, row in enumerate(secret):
        gallery.add(
            ["Secret Person", *(f"{index} {i}" for i in range(9))], np.vstack([row, unit_rows(9)])
        )
    assert secret[0].tobytes() in gallery.path.read_bytes()
    assert gallery.remove("Secret Person") == 30
    left = b"".join(path.read_bytes() for path in gallery.path.parent.iterdir())
    assert b"Secret" not in left and not any(row[:4].tobytes() in left for row in secret)
    assert len(gallery.everyone().names) == 272


def test_an_open_gallery_follows_its_own_changes_and_those_of_others(gallery):
    assert gallery.everyone() is gallery.everyone()
    with Gallery(gallery.path, "weights-a") as other:
        other.add("Bob", unit_rows(1))
    assert gallery.everyone().names == ["Ann", "Ann", "Bob"]
    gallery.remove("Ann")
    assert gallery.everyone().names == ["Bob"]


def test_writers_that_start_together_lose_nothing(tmp_path):
    def enrol(name):
        with Gallery(tmp_path / "new.db", "weights-a") as gallery:
            for _ in range(5):
                gallery.add(name, unit_rows(1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enrol, "abcd"))
    with Gallery(tmp_path / "new.db") as gallery:
        assert gallery.people() == dict.fromkeys("abcd", 5)


_ENROL = """
import sys, numpy as np
from jaxvision.faces import Gallery
print(flush=True)
input()
with Gallery(sys.argv[1], "weights-a") as gallery:
    for _ in range(40):
        gallery.add("other", np.eye(1, 128))
"""


def test_two_processes_lose_nothing(tmp_path):
    command = [sys.executable, "-c", _ENROL, tmp_path / "new.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        os.write(other.stdin.fileno(), b"go\n")
        with Gallery(tmp_path / "new.db", "weights-a") as gallery:
            for _ in range(40):
                gallery.add("this", unit_rows(1))
            assert other.wait() == 0
            assert gallery.people() == {"other": 40, "this": 40}


def test_another_models_gallery_is_refused_and_left_alone(gallery):
    before, reason = (
        gallery.path.read_bytes(),
        r"another model \(weights weights-a, not weights-b\)",
    )
    with Gallery(gallery.path, "weights-b") as other:
        for use in (other.everyone, lambda: other.add("Bob", unit_rows(1))):
            with pytest.raises(UserError, match=reason):
                use()
    assert gallery.path.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no such gallery"),
        (lambda path: path.write_bytes(b""), "the gallery is empty"),
        (lambda path: run_sql(path, "DELETE FROM faces"), "the gallery is empty"),
        (lambda path: path.write_text("some notes " * 50), "damaged, or not a gallery"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: run_sql(path, "UPDATE faces SET embedding = x'00' WHERE id = 1"), "damaged"),
        (lambda path: run_sql(path, "UPDATE faces SET embedding = zeroblob(512)"), "damaged"),
        (lambda path: run_sql(path, "PRAGMA user_version = 2"), "format version 2 is newer"),
        (lambda path: run_sql(path, "PRAGMA application_id = 0"), "not a jaxvision gallery"),
    ],
)
def test_a_spoilt_gallery_gets_a_line_that_says_so(gallery, spoil, message):
    gallery.close()
    spoil(gallery.path)
    for use in (gallery.everyone, lambda: gallery.person("Ann")):
        with pytest.raises(UserError, match=f"#1.db: .*{message}"):
            use()


def test_an_unknown_name_is_named(gallery):
    for use in (gallery.person, gallery.remove):
        with pytest.raises(UserError, match="nobody called 'Bob' is enrolled"):
            use("Bob")
