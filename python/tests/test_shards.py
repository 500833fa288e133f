"""WebDataset shards and Parquet files."""

import gzip
import json
import os
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset

import batchbus
from processes import cli
from sources import PLAIN, consumer, counters, png, read, rows_of, write_shards, write_tar


def oracle(*shards):
    return list(webdataset.WebDataset(list(map(str, shards)), shardshuffle=False))


@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning"
)  # The oracle's files.
@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_keys_and_fields_are_those_of_the_webdataset_package(serve, tmp_path, suffix):
    first = [("__meta__/a.json", b"{}"), ("README", b"no sample")]
    for n, key in enumerate(["v2.0/a", "./b", "é/" + "c" * 120, "last"]):
        first += [(f"{key}.seg.png", png(9 + n)), (f"{key}.{'PNG' if n else 'jpg'}", png(n))]
        first += [(f"{key}.cls", b"%d\n" % (7 * n))] + [(f"{key}.txt", "ünï".encode() * n)] * (
            n != 1
        )
    second = [("last.png", png(4)), ("last.cls", b"1"), ("last.json", b'{"a": 1}')]
    shards = [write_tar(tmp_path / f"{n}.{suffix}", each) for n, each in enumerate([first, second])]
    serve(tmp_path / f"*.{suffix}", *PLAIN)

    def text(value):
        return None if value is None else value.decode()

    assert read("__key__", "label", "seg.png", "txt", "json") == [
        (n, s["__key__"], int(s["cls"]), s.get("seg.png"), text(s.get("txt")), text(s.get("json")))
        for n, s in enumerate(oracle(*shards))
    ]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.usefixtures("stops_streams")
@pytest.mark.parametrize("names", [["image1.tar", "image2.tar"], ["sample.tgz"]])
def test_real_shards(data, names):
    shards = [data / "formats/webdataset" / name for name in names]
    loader = batchbus.load(shards, "cifar-eval", 1000, fields=["__key__", "image"])
    ((keys, images),) = loader
    assert keys == [sample["__key__"] for sample in oracle(*shards)]
    assert images.shape == (len(keys), 3, 32, 32)


def test_patterns_keep_their_order_and_their_zeros(serve, tmp_path):
    write_shards(tmp_path, 12, 1)
    serve(
        f"{tmp_path}/part-{{10..08}}.tar::{tmp_path}/part-{{00,1{{1,0}}}}.tar::{tmp_path}/*[12].tar",
        *PLAIN,
    )
    assert read() == [10, 9, 8, 0, 11, 10, 1, 2, 11]


def test_scattered_members_are_regrouped_and_damage_is_named(serve, store):
    members = [(f"{n}.png", png(n)) for n in range(3)] + [("._0.png", b"junk")]
    write_tar(store.folder / "0.tar", members + [(f"{n}.cls", b"cat") for n in (2, 0, 1, 3)])
    write_shards(store.folder, 1, 8)
    cut = (store.folder / "part-00.tar").read_bytes()[: 5 * 2048 + 540]
    (store.folder / "1.tar").write_bytes(cut)
    for name, root in ("local", store.folder), ("remote", store.url):
        server = serve(f"{root}/{{0,1}}.tar", *PLAIN, name=name)
        assert read("label", name=name) == [(n, 1) for n in range(3)] + [(n, 0) for n in range(5)]
        assert "left out 1 key (3) without a .png" in server.output
        assert "1.tar is damaged after 5 samples" in server.output
    assert "1.tar is damaged" in cli("serve", store.folder, "--on-error", "fail").stderr


def test_shards_cut_between_members_or_joined_are_named_and_a_picture_hides_none(serve, tmp_path):
    (folder := tmp_path / "snapshot").mkdir()
    write_shards(folder, 2, 3)
    first, second = sorted(folder.iterdir())
    second.write_bytes(second.read_bytes() + first.read_bytes())
    first.write_bytes(first.read_bytes()[:5120])
    (folder / "preview.png").write_bytes(png(99))
    server = serve(folder, *PLAIN)
    assert read() == [0, 1, 3, 4, 5]
    for words in "after 2 samples (it is cut off)", "two are joined", "left out 1 image beside":
        assert words in server.output


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_a_link_gives_the_file_that_it_stands_for(serve, tmp_path, suffix):
    (folder := tmp_path / "files").mkdir()
    (folder / "a.png").write_bytes(png(1))
    (folder / "a.cls").write_text("7")
    (folder / "c.png").write_bytes(png(2))
    for link, target in ("b.png", "a.png"), ("b.cls", "a.cls"), ("c.cls", "a.cls"):
        os.link(folder / target, folder / link)
    for name in "png", "cls":
        (folder / f"0.{name}").symlink_to(f"c.{name}")
    (folder / "d.png").symlink_to(folder / "a.png")  # It leaves the shard.
    subprocess.run(["tar", "--sort=name", "-caf", f"../0.{suffix}", "."], cwd=folder, check=True)
    server = serve(tmp_path / f"0.{suffix}", *PLAIN)
    assert read("label") == [(2, 7), (1, 7), (1, 7), (2, 7)]
    assert "left out 1 link (./d.png)" in server.output


def test_no_sample_of_a_gzipped_shard_with_a_flipped_bit_is_served(serve, store):
    write_shards(store.folder, 2, 4, "tgz", weight=5000)
    whole = (path := store.folder / "part-00.tgz").read_bytes()
    path.write_bytes(whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:])
    with pytest.raises(gzip.BadGzipFile, match="CRC"):
        gzip.decompress(path.read_bytes())
    server = serve(store.url + "/part-{00..01}.tgz", *PLAIN)
    assert read() == [4, 5, 6, 7]
    assert "part-00.tgz is damaged" in server.output
    assert len(list(Path(os.environ["BATCHBUS_CACHE_DIR"]).glob("*/*/raw/*/*"))) == 4
    assert "gzip finds an error" in cli("check", path).stderr


def test_what_is_past_a_limit_or_ambiguous_is_refused(tmp_path):
    huge = tarfile.TarInfo("a.png")
    huge.size = 2**31
    (tmp_path / "huge.tar").write_bytes(huge.tobuf())
    huge.size = 2**30
    (tmp_path / "bomb.tgz").write_bytes(gzip.compress(huge.tobuf() + bytes(2**20)))
    write_tar(tmp_path / "twice.tar", [("a.png", png(0))] * 2)
    write_tar(tmp_path / "pairs.tar", [("a.left.png", png(0)), ("a.right.png", png(1))])
    (tmp_path / "splits").mkdir()
    for name in "training-0.parquet", "test-0.parquet":
        (tmp_path / "splits" / name).write_bytes(b"PAR1 and no more")
    for source, words in {
        "huge.tar": "is past a limit at its member a.png: 1.0 GiB for a member",
        "bomb.tgz": "unpacks to over",
        "twice.tar": "has a.png twice",
        "pairs.tar": "left.png, right.png. Name the one to decode with --media-column",
        "{0..999999}{0..99999999999999999999}.tar": "names too many files",
        "x-*.tar": "no file matches",
        "{pairs,gone}.tar": "gone.tar does not exist",
        "splits": "holds the splits test and train",
        "splits/train*": "cannot be read as Parquet",
    }.items():
        result = cli("serve", f"{tmp_path}/{source}", "--name", "s")
        assert (result.returncode, words in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("pace", ["free", "lockstep"])
def test_remote_shards_are_read_in_pieces_and_still_shuffled(serve, store, pace):
    write_shards(store.folder, 20, 100, weight=8000)
    options = "--shuffle", "--shuffle-window", "4M", "--cache", "off", "--seed", 1, "--pace", pace
    serve(f"{store.url}/part-{{00..19}}.tar", *PLAIN, *options)
    store.requests.clear()
    with consumer() as loader:
        epochs = [rows_of(loader) for _ in range(2)]
        assert len(store.requests) < 2.2 * 2000 / 8
        assert np.median([size for _, _, size in store.requests]) > 64_000
        with consumer(subset=range(0, 2000, 3)) as other:
            mixed = zip(other, loader, strict=False)
            assert sorted(rows_of(batch for batch, _ in mixed)) == [*range(0, 2000, 3)]
    for epoch in epochs:
        assert sorted(epoch) == [*range(2000)]
        assert abs(np.corrcoef(epoch, range(2000))[0, 1]) < 0.2
        # A uniform shuffle puts 18.5 of the 20 shards into a batch.
        assert np.mean([len(set(batch // 100)) for batch in np.reshape(epoch, (-1, 50))]) > 14
    assert abs(np.corrcoef(*map(np.argsort, epochs))[0, 1]) < 0.2


def write_parquet(path, numbers, compression):
    features = {
        "picture": {"_type": "Image"},
        "kind": {"names": ["zebra", "ant"], "_type": "ClassLabel"},
    }
    table = pa.table(
        {
            "picture": [
                {"bytes": png(n, 5000) if n != 7 else None, "path": "x.png"} for n in numbers
            ],
            "kind": [n % 2 for n in numbers],
            "caption": [f"número {n}" if n else None for n in numbers],
            "score": pa.array([n / 4 for n in numbers], pa.float32()),
            "boxes": [[n] * (n % 3) for n in numbers],
        }
    )
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    pq.write_table(table, path, row_group_size=20, compression=compression)


def test_parquet_as_hugging_face_exports_it(serve, store):
    for part, compression in enumerate(["snappy", "zstd", "gzip"]):
        numbers = range(100 * part, 100 * part + 100)
        write_parquet(store.folder / f"train-{part}.parquet", numbers, compression)
    expected = [(n, n % 2, f"número {n}" if n else None, n / 4) for n in range(300) if n != 7]
    for name, source in ("local", store.folder), ("remote", store.url + "/train-{0..2}.parquet"):
        server = serve(source, *PLAIN, name=name)
        with pytest.warns(batchbus.SkippedSampleWarning, match="row 7 of .* has no bytes"):
            assert read("label", "caption", "score", name=name) == expected
        with pytest.warns(batchbus.SkippedSampleWarning):
            assert read(name=name, subset=["ant"]) == [n for n in range(1, 300, 2) if n != 7]
        assert 'the column "boxes" does not follow the pictures' in server.output
        assert "INFO" not in server.output
    stored = sum(os.path.getsize(path) for path in store.folder.iterdir())
    assert counters("remote")["fetched_bytes"] < 1.25 * stored


@pytest.mark.usefixtures("stops_streams")
def test_a_real_export_of_audio_gives_its_bytes_and_classes(data):
    path = data / "formats/parquet/hf_fsdd_audio_test.parquet"
    rows = pq.read_table(path).to_pylist()
    ((labels, clips),) = batchbus.load(path, batch_size=1000, shuffle=False, subset=["3"])
    assert set(labels.tolist()) == {3}
    assert clips == [row["audio"]["bytes"] for row in rows if row["label"] == 3]
