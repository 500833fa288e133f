"""The raw cache, the decoded cache, and kept listings."""

import hashlib
import os
import shutil
import struct
import time

import numpy as np
import pytest
from PIL import Image

import batchbus
from pictures import save, scene
from processes import eventually, streams
from sources import (
    PLAIN,
    consumer,
    counters,
    crc32c,
    png,
    read,
    rows_of,
    write_manifest,
    write_shards,
    write_tar,
)


def entries(tmp_path, kind="raw"):
    return sorted(tmp_path.glob(f".cache/*/*/{kind}*/??/*"))


def bodies(store):
    return sum(name.endswith("png") and size > 1 for name, _, size in store.requests)


@pytest.mark.parametrize("place", ["disk", "memory"])
def test_a_full_cache_evicts_nothing_so_its_hits_are_its_share(serve, store, tmp_path, place):
    write_manifest(store.folder, 200, weight=50_000)
    size = 71 * 50_000
    serve(store.url + "/all.csv", *PLAIN, "--shuffle", "--cache-size", size, "--cache-in", place)
    with consumer() as loader:
        for epoch in range(3):
            assert sorted(rows_of(loader)) == [*range(200)]
            assert bodies(store) == 200 + 130 * epoch
    eventually(lambda: counters()["raw_hits"] == 140)
    assert (
        sum(map(os.path.getsize, entries(tmp_path)))
        == (place == "disk") * counters()["raw_bytes"]
        <= size
    )


def test_two_streams_share_it_and_what_is_torn_or_stale_is_fetched_again(serve, store, tmp_path):
    write_manifest(store.folder, 100)
    servers = [serve(store.url + "/all.csv", *PLAIN, "--shuffle", name=name) for name in "ab"]
    with consumer(name="a") as left, consumer(name="b") as right:
        sides = zip(*zip(left, right, strict=True), strict=True)
        assert [sorted(rows_of(side)) for side in sides] == [[*range(100)]] * 2
    assert len(entries(tmp_path)) == 100
    for server in servers:
        server.kill()

    kept = {path: path.read_bytes() for path in entries(tmp_path)}
    cut, flipped, newer, emptied = [path for path in kept if png(5) not in kept[path]][:4]
    cut.write_bytes(kept[cut][:-70])
    flipped.write_bytes(kept[flipped][:150] + bytes([kept[flipped][150] ^ 1]) + kept[flipped][151:])
    newer.write_bytes(kept[newer][:4] + b"\2" + kept[newer][5:])
    emptied.write_bytes(b"")
    (own := cut.with_name("notes.txt")).write_text("mine")
    (store.folder / "5.png").write_bytes(png(555))
    store.requests.clear()
    serve(store.url + "/all.csv", *PLAIN)
    with consumer() as loader:
        assert rows_of(loader) == [*range(5), 555, *range(6, 100)]
        assert bodies(store) == 5
        store.requests.clear()
        assert len(rows_of(loader)) == 100
    assert (store.requests, own.read_text()) == ([], "mine")


def test_shards_are_fetched_once_for_listing_reading_and_restarting(serve, store):
    write_shards(store.folder, 3, 50, "tgz", weight=5000)
    for name in "ab":
        serve(store.url + "/part-{00..02}.tgz", *PLAIN, name=name)
        assert read(name=name) == [*range(150)]
    assert sum(size > 20_000 for _, _, size in store.requests) == 3


def test_a_shards_listing_holds_until_the_shard_is_touched_whatever_its_date(serve, tmp_path):
    """The first listing is labelled with the size and the date alone, as any may be in format 1."""

    def write(number):
        write_tar(shard, [(f"{number}.png", png(number)), (f"{number}.cls", b"%d" % number)])
        os.utime(shard, ns=(1, 1))

    shard = tmp_path / "a.tar"
    write(1)
    serve(shard, *PLAIN, name="first")
    (listing,) = tmp_path.glob(".cache/*/*/listings/*")
    label = hashlib.sha256(f"{shard}\0tar\0{shard.stat().st_size}/1".encode()).digest()
    checked = bytes(20) + label + listing.read_bytes()[64:]
    listing.write_bytes(stored := b"BBCF" + struct.pack("<II", 1, crc32c(checked)) + checked)
    serve(shard, *PLAIN, name="second")
    assert (read("label", name="second"), listing.read_bytes()) == ([(1, 1)], stored)
    write(2)
    serve(shard, *PLAIN)
    assert read("label") == [(2, 2)]


@pytest.mark.parametrize("broken", ["from the start", "later"])
def test_training_goes_on_when_the_disk_takes_nothing(serve, store, tmp_path, broken):
    write_manifest(store.folder, 20)
    if broken == "from the start":
        (tmp_path / ".cache").write_text("a file")
    server = serve(store.url + "/all.csv", *PLAIN)
    for folder in tmp_path.glob(".cache/*/*/raw"):
        for number in range(256):
            (folder / f"{number:02x}").symlink_to("/dev/full")
    assert read() == read() == [*range(20)]
    assert server.output.count("another --cache-dir") == 1


def test_a_stored_cache_of_format_1_opens(serve, store, tmp_path):
    """The entry is written here as docs/caches.md lays it out."""
    write_manifest(store.folder, 1)
    os.utime(store.folder / "0.png", ns=(1, 1))
    serve(store.url + "/all.csv", *PLAIN, name="first")
    read(name="first")
    (entry,) = entries(tmp_path)
    label = hashlib.sha256(f'{store.url}/0.png\0"1"'.encode()).digest()
    index = struct.pack("<III", 1, len(png(7)), 4) + b"file"
    checked = bytes(20) + label + index.ljust(64, b"\0") + png(7).ljust(128, b"\0")
    assert entry.name == hashlib.sha256(f"{store.url}/0.png".encode()).hexdigest()[:32]
    entry.write_bytes(b"BBCF" + struct.pack("<II", 1, crc32c(checked)) + checked)
    assert read(name="first") == [7]


@pytest.mark.usefixtures("stops_streams")
@pytest.mark.parametrize("place", ["memory", "disk"])
def test_decoded_pixels_are_augmented_afresh_to_the_same_bytes(tmp_path, place):
    for number in range(30):
        save(scene(90 + number, 120), tmp_path / "images" / f"{number}.jpg")

    def loader(**options):
        return batchbus.load(
            tmp_path / "images", batch_size=30, size=32, seed=1, framework="numpy", **options
        )

    # Half of them fit. The buffer makes it another stream.
    plain, cached = loader(), loader(cache="decoded", cache_in=place, cache_size=330_000, buffer=3)
    epochs = []
    for epoch in range(3):
        if epoch == 2:
            for path in sorted((tmp_path / "images").iterdir())[:10]:
                save(scene(50, 70), path)
        ((expected, _),), ((images, _),) = plain, cached
        assert (images == expected).all()
        epochs.append(np.sort(images, None))
    assert (epochs[0] != epochs[1]).any()
    hits = eventually(
        lambda: [hits for each in streams() if (hits := each["counters"].get("decoded_hits"))]
    )
    assert 18 <= hits[0] <= 32


def test_a_capped_decoded_cache_outlasts_its_server_and_needs_no_request(serve, store, tmp_path):
    save(scene(300, 400), store.folder / "a.png")
    (store.folder / "all.csv").write_text("path,caption\na.png,a scene\n")
    options = "--recipe", "cifar-eval", "--dtype", "uint8", "--size", 75, "--cache", "decoded"
    options += "--cache-max-side", 100, "--cache-in", "disk"
    expected = np.asarray(Image.open(store.folder / "a.png").resize((100, 75), Image.BILINEAR))
    for name in "ab":
        serve(store.url + "/all.csv", *options, name=name)
        ((image, caption),) = batchbus.Consumer(name, framework="numpy")
        assert abs(image[0].transpose(1, 2, 0).astype(int) - expected[:, 12:87]).max() <= 1
        assert caption == ["a scene"]
    assert bodies(store) == 1
    assert [os.path.getsize(path) // 1000 for path in entries(tmp_path, "decoded")] == [30]
    eventually(lambda: counters("b")["decoded_hits"] == 1)


def test_the_listing_of_a_large_folder_is_kept_until_a_folder_changes(serve, tmp_path):
    (tmp_path / "0.png").write_bytes(png(0))
    for label in "ab":
        (folder := tmp_path / "images" / label).mkdir(parents=True)
        for number in range(10_000):
            os.link(tmp_path / "0.png", folder / f"{number}.png")
        os.utime(folder, (time.time() - 10,) * 2)
    os.utime(folder.parent, (time.time() - 10,) * 2)
    assert "20,000 images" in serve(folder.parent, *PLAIN, name="first").output
    (listing,) = tmp_path.glob(".cache/*/*/listings/*")
    written = listing.stat().st_ino
    serve(folder.parent, *PLAIN)
    assert read("label", "index", subset=[9999, 10_000]) == [(0, 0, 9999), (0, 1, 10_000)]
    assert listing.stat().st_ino == written
    shutil.copy(tmp_path / "0.png", folder / "new.png")
    os.utime(folder, (time.time() - 10,) * 2)
    assert "20,001 images" in serve(folder.parent, *PLAIN, name="third").output
    assert listing.stat().st_ino != written
