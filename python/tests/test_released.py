"""What users stored with the release is still used. released/write.py had it write these files."""

import hashlib
import json
import os
import shutil
import struct
import tarfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torch.utils.data import DistributedSampler

import batchbus
from processes import ALL, eventually, indices
from released import cases
from sources import PLAIN, counters, png, read, set_texts

STATES = json.loads((cases.HERE / "states.json").read_text())
OTHER_ORDER = "DistributedSampler on a node"


@pytest.mark.parametrize("name", [name for name in cases.READERS if name != OTHER_ORDER])
def test_a_state_resumes_with_what_the_release_went_on_to_give(name, request):
    stored, reader = STATES[name], cases.open_reader(name, request.getfixturevalue)
    reader.restore(stored["state"])
    reader.begin()
    rest = reader.take(ALL)
    assert rest == stored["rest"]
    numbers = indices(stored["before"] + rest)
    assert len(set(numbers)) == len(numbers) == cases.COUNT // (1 + ("node" in name))
    assert (", in the fixed order" in str(stored["state"])) == ("node" in name)


def test_a_state_from_an_order_that_is_now_the_samplers_own_warns_and_repeats_its_epoch(request):
    reader = cases.open_reader(OTHER_ORDER, request.getfixturevalue)
    with pytest.warns(UserWarning, match="whole epoch, and repeats 2 batches"):
        reader.restore(STATES[OTHER_ORDER]["state"])
    reader.begin()
    own = DistributedSampler(range(cases.COUNT), 2, 0)
    assert indices(reader.take(ALL)) == list(own)
    assert reader.state()["epoch"] == 2


@pytest.mark.usefixtures("stops_streams")
@pytest.mark.parametrize("medium", ["image", "audio"])
def test_a_recipe_file_gives_what_it_gave(medium, tmp_path):
    served = cases.run_recipe(medium, tmp_path)
    with np.load(cases.HERE / f"{medium}.npz") as stored:
        assert served.keys() == stored.keys()
        for name, values in stored.items():
            # The Fourier kernels round differently, which shows in the quietest bands.
            np.testing.assert_allclose(served[name], values, atol=0.005, strict=True)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for name in ("caches", "large-photo"):
        with tarfile.open(cases.HERE / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def install(unpacked, tmp_path):
    """Makes a stored cache the test's. That of a local source is renamed for the source's path."""

    def copy(name, source=None):
        time.sleep(0.05)  # A local file's index counts only if it is younger than the file.
        shutil.copytree(unpacked / name, tmp_path / ".cache", copy_function=shutil.copyfile)
        (folder,) = tmp_path.glob(".cache/*/*")
        if source:
            digest = hashlib.sha256(bytes(source)).hexdigest()[:32]
            folder = folder.rename(folder.with_name(folder.name[:-32] + digest))
        return folder

    return copy


@pytest.fixture
def source(unpacked, store, monkeypatch):
    folder = cases.enter_bucket(store, monkeypatch)
    return shutil.copytree(unpacked / "source", folder, dirs_exist_ok=True)


def files_in(tmp_path):
    """Whatever is not found in a cache is written to it, as a new file."""
    return {path: path.stat().st_ino for path in tmp_path.glob(".cache/**/*") if path.is_file()}


@pytest.mark.parametrize("name", ["raw", "decoded", "decoded-capped"])
def test_entries_are_served_in_place_of_their_files(name, serve, source, install):
    for path in source.glob("*.png"):
        path.write_bytes(bytes(path.stat().st_size))
        os.utime(path, (1, 1))
    install(name, None if name == "raw" else source / "local.csv")
    location, *options = cases.CACHES[name]
    serve(location, *PLAIN, *options)
    assert read() == [0, 1, 2, 3]
    eventually(lambda: counters()[name.partition("-")[0] + "_hits"] == 4)


def test_the_pixels_of_a_large_photo_are_replaced_by_its_planes(
    serve, unpacked, install, monkeypatch, tmp_path
):
    """A resize now starts from the planes, and must give the same whatever is cached."""
    monkeypatch.chdir(tmp_path)
    for name in ("large.csv", "large.jpg"):
        shutil.copy2(unpacked / name, name)
    (entry,) = install("cache", tmp_path / "large.csv").glob("decoded*/??/*")
    assert entry.stat().st_size > 4_400_000
    images = []
    for name, options in {"plain": (), "first": cases.DECODED, "second": cases.DECODED}.items():
        serve("large.csv", "--recipe", "imagenet-eval", "--size", 32, *options, name=name)
        images += [image for image, *_ in batchbus.Consumer(name, framework="numpy")]
    np.testing.assert_array_equal(images, images[:1] * 3)
    assert entry.stat().st_size < 1_700_000
    eventually(lambda: counters("second")["decoded_hits"] == 1)


@pytest.mark.parametrize("name", [name for name in cases.CACHES if "index" in name])
def test_an_index_is_not_made_again(name, serve, source, install, tmp_path):
    assert len(list(install(name).glob("listings/*"))) == 2
    before = files_in(tmp_path)
    serve(*cases.CACHES[name], *PLAIN)
    labels = [0, 0, 1, 1] if name.startswith("tar") else [0, 1, 0, 1]
    assert read("label") == list(enumerate(labels))
    assert files_in(tmp_path) == before


def test_a_large_folder_is_not_listed_again(serve, install, tmp_path):
    """Only two of the listing's files exist. No copy has a folder's inode, so that is put in."""
    root = tmp_path / "images"
    for number, path in enumerate([root / "a/9999.png", root / "b/0000.png"]):
        path.parent.mkdir(parents=True)
        path.write_bytes(png(number))
    (listing,) = install("folder", root).glob("listings/*")
    folders = [root, root / "a", root / "b"]
    names = [folder.as_uri() + "/" for folder in folders]
    set_texts(listing, {"folders": names, "stamps": list(map(cases.stamp_of, folders))})
    assert "20,000 images in 2 classes" in serve(root, *PLAIN).output
    assert read("label", "index", subset=[9999, 10_000]) == [(0, 0, 9999), (1, 1, 10_000)]


def test_a_folder_that_has_grown_keeps_its_numbers_and_labels(serve, install, tmp_path):
    for number, path in enumerate(["a/0.png", "b/1.png", "b/2.png"]):
        (tmp_path / "images" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / path).write_bytes(png(number))
    install("numbers", tmp_path / "images")
    serve(tmp_path / "images", *PLAIN, "--rescan")
    assert read("label") == [(2, 0), (1, 0), (0, 1)]


def rewrite_unnoticed(file, table):
    """Give a Parquet file other content, and keep its size and date."""
    before = file.stat()
    pq.write_table(table, file, store_schema=False)
    smaller = file.read_bytes()
    footer = len(smaller) - 8 - struct.unpack("<i", smaller[-8:-4])[0]
    file.write_bytes(smaller[:footer] + bytes(before.st_size - len(smaller)) + smaller[footer:])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_index_that_took_a_row_without_an_image_for_a_sample_is_made_again(
    serve, source, install
):
    """The file's footer now counts a null, and it has the size and date that the index knows."""
    file = source / "train-0.parquet"
    table = pq.read_table(file)
    images = pa.array([None, table["image"][1].as_py()], table["image"].type)
    table = table.set_column(table.column_names.index("image"), "image", images)
    rewrite_unnoticed(file, table)
    install("parquet-index")
    assert "left out 1 row with no image" in serve(*cases.CACHES["parquet-index"], *PLAIN).output
    assert read("label") == [(1, 1), (2, 0), (3, 1)]


def test_an_index_that_left_lists_unread_is_made_again(serve, source, install):
    for file in source.glob("train-?.parquet"):
        table = pq.read_table(file)
        rewrite_unnoticed(file, table.append_column("ids", pa.array([[7], [8, 9]])))
    for listing in install("parquet-index").glob("listings/*"):
        set_texts(listing, {"unread": ["ids"]})
    serve(*cases.CACHES["parquet-index"], *PLAIN)
    with batchbus.Consumer("s", 1, framework="numpy", fields=("ids", "index")) as loader:
        assert [ids.tolist() for ids, _ in loader] == [[[7]], [[8, 9]]] * 2
