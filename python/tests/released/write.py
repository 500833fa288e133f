"""Has the release, commit 9429305, write the other files of this folder. In a clone at that commit:

    cp -r CHECKOUT/python/tests/released python/tests/
    BATCHBUS_CACHE=/tmp/tools ./test python/tests/released/write.py --basetemp /tmp/released
    cp python/tests/released/*.{json,npz,xz} CHECKOUT/python/tests/released/

Never write them with later code: they stand for what users have stored.
"""

import itertools
import json
import os
import shutil
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest

import batchbus
from nodes import Job, flat, start_nodes
from processes import ALL
from released import cases
from sources import PLAIN, png, read


@pytest.fixture(scope="module")
def states():
    yield (states := {})
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in states.items()]
    (cases.HERE / "states.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.fixture(scope="module")
def keep():
    """Adds a folder's files to the archive, under a name."""
    with tarfile.open(cases.HERE / "caches.tar.xz", "w:xz", dereference=True) as archive:
        yield lambda folder, name: archive.add(folder, name)


@pytest.mark.parametrize("name", cases.READERS)
def test_write_a_state_in_the_second_epoch(name, states, request):
    reader = cases.open_reader(name, request.getfixturevalue)
    reader.begin()
    reader.take(ALL)
    reader.begin()
    states[name] = {"before": reader.take(2), "state": reader.state(), "rest": reader.take(ALL)}


def test_write_the_state_of_two_nodes_that_shuffle_in_windows(serve, tmp_path):
    (folder := tmp_path / "sorted").mkdir()
    start_nodes(serve, cases.write_sorted_shards(folder), [1, 1], *PLAIN, *cases.IN_WINDOWS)
    job = Job([1, 1], 25)
    stored = {"had": flat(itertools.islice(job.steps(), 2)), "state": job.ranks[0].state_dict()}
    (cases.HERE / "windows.json").write_text(json.dumps(stored) + "\n")


@pytest.mark.parametrize("medium", ["image", "audio"])
def test_write_what_a_recipe_gives(medium, tmp_path, stops_streams):
    np.savez_compressed(cases.HERE / f"{medium}.npz", **cases.run_recipe(medium, tmp_path))


def test_write_the_caches_of_files(serve, store, monkeypatch, tmp_path, keep):
    cases.write_sources(folder := cases.enter_bucket(store, monkeypatch), 4)
    shutil.rmtree("images")
    Path("local.csv").write_text("path\n" + "".join(f"{cases.CWD}/{n}.png\n" for n in range(4)))
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    keep(folder, "source")
    for name, (source, *options) in cases.CACHES.items():
        serve(source, *PLAIN, *options, "--cache-dir", tmp_path / name, name=name)
        assert read(name=name) == [*range(4)]
        time.sleep(1)  # An entry may be written after its sample is served.
        keep(tmp_path / name, name)


def test_write_the_decoded_cache_of_a_large_photo(serve, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    cases.write_large_photo()
    serve("large.csv", *PLAIN, *cases.DECODED, "--cache-dir", tmp_path / "cache")
    assert len(list(batchbus.Consumer("s"))) == 1
    with tarfile.open(cases.HERE / "large-photo.tar.xz", "w:xz") as archive:
        for name in ("cache", "large.csv", "large.jpg"):
            archive.add(name)


def test_write_the_listing_of_a_large_folder(serve, tmp_path, keep):
    (tmp_path / "0.png").write_bytes(png(0))
    for label in "ab":
        (folder := tmp_path / "images" / label).mkdir(parents=True)
        for number in range(10_000):
            os.link(tmp_path / "0.png", folder / f"{number:04}.png")
    time.sleep(3)  # The listing of a folder that has just changed is not kept.
    serve(folder.parent, *PLAIN)
    (listing,) = tmp_path.glob(".cache/*/*/listings/*")
    assert cases.stamp_of(folder).encode() in listing.read_bytes()
    keep(tmp_path / ".cache", "folder")


def test_write_the_numbers_of_a_folder_that_has_grown(serve, tmp_path, keep):
    for number, path in enumerate(["b/2.png", "b/1.png", "a/0.png"]):
        (tmp_path / "images" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / path).write_bytes(png(2 - number))
        serve(tmp_path / "images", *PLAIN, "--rescan").kill()
    keep(tmp_path / ".cache", "numbers")
