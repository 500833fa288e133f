"""Parquet and Arrow tables, as pyarrow and Hugging Face's datasets write and read them."""

import json
import os
import shutil
import struct
from decimal import Decimal

import av
import datasets
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import soundfile

import batchbus
from processes import cli
from recipes import epoch
from sources import PLAIN, consumer, counters, png, read, rows_of

FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def write_arrow(path, table, batch_rows=3, opener=pa.ipc.new_stream, **options):
    with opener(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, batch_rows)


def write(path, table, **options):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=3, **options)
    else:
        write_arrow(path, table, **options)


def refusal(source, *options):
    result = cli("check", source, *options)
    assert result.returncode != 0
    return result.stderr


def typed_table(numbers):
    """Has a column of each type. Those that are not read come first, to be stepped over."""

    def each(make, kind=None):
        return pa.array([make(n) for n in numbers], kind)

    return pa.table(
        {
            "objects": each(lambda n: {"label": 9, "boxes": [[n, n]]}),
            "when": each(lambda n: n, pa.timestamp("ms")),
            "notes": each(lambda n: [("a", n)], pa.map_(pa.string(), pa.int8())),
            "ragged": each(lambda n: [1] * (n % 3)),
            "view": each(lambda n: "é" * n if n % 4 else None, pa.string_view()),
            "image": each(png, pa.large_binary()),
            "label": each(lambda n: n % 3, pa.uint8()),
            "flag": each(lambda n: n % 3 == 0),
            "small": each(lambda n: -n, pa.int8()),
            "u16": each(lambda n: 2**16 - 1 - n, pa.uint16()),
            "u32": each(lambda n: 2**32 - 1 - n, pa.uint32()),
            "u64": each(lambda n: 2**63 - 5 + n, pa.uint64()),
            "half": each(lambda n: np.float16(-n / 7), pa.float16()),
            "price": each(lambda n: Decimal(-n) / 8, pa.decimal128(9, 3)),
            "count": each(lambda n: Decimal(2**60 + n), pa.decimal256(50, 0)),
            "long": each(lambda n: f"row {n}", pa.large_string()),
            "kind": each(lambda n: f"kind {n % 2}").dictionary_encode(),
            "blob": each(lambda n: bytes([n]) * n if n % 5 else None, pa.binary_view()),
            "vector": each(lambda n: [n / 3, -n], pa.list_(pa.float32(), 2)),
            "halves": each(lambda n: [np.float16(n / 3)], pa.large_list(pa.float16())),
            "grid": each(lambda n: [[n, 1, 2], [3, 4, n]], pa.list_(pa.list_(pa.int16()))),
        }
    )


def plain(name, value):
    """Integers that int64 cannot hold arrive as their digits, and decimals as floats."""
    if name == "u64":
        return str(value)
    return (int if name == "count" else float)(value) if isinstance(value, Decimal) else value


FORMATS = {
    "parquet": [
        {"compression": "lz4"},
        {"compression": "brotli", "data_page_version": "2.0"},
        {"compression": "none", "store_decimal_as_integer": True, "use_dictionary": False},
    ],
    "arrow": [{}, {"opener": pa.ipc.new_file}, {"use_legacy_format": True}],
    "feather": [
        {"opener": pa.ipc.new_file, "compression": "lz4"},
        {"compression": "zstd"},
        {"opener": pa.ipc.new_file},
    ],
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_columns_of_every_type_are_what_pyarrow_reads(suffix, serve, store):
    for part, options in enumerate(FORMATS[suffix]):
        write(
            store.folder / f"{part}.{suffix}", typed_table(range(8 * part, 8 * part + 8)), **options
        )
    table = typed_table(range(24))
    names = [name for name in table.column_names[4:] if name != "image"]
    server = serve(store.folder, *PLAIN)
    assert read(*names) == [
        (n, *(plain(name, row[name]) for name in names)) for n, row in enumerate(table.to_pylist())
    ]
    with consumer("vector", "grid") as loader:
        _, vectors, grids = next(iter(loader))
        assert (vectors.dtype, grids.dtype, grids.shape) == (np.float32, np.int64, (24, 2, 3))
    assert "left out the columns objects, when, notes" in server.output
    with consumer("ragged", "ragged_length") as loader:
        _, lists, lengths = next(iter(loader))
        found = [row[:length].tolist() for row, length in zip(lists, lengths, strict=True)]
        assert found == [row or [] for row in table["ragged"].to_pylist()]
    assert "WARNING" not in server.output


def test_dictionaries_that_grow_or_are_replaced_and_unions_before_them(serve, tmp_path):
    def batch(first, names):
        indices = pa.array([len(names) - 1, 0], pa.int8())
        kinds = pa.array([0, 0], pa.int8())
        columns = {
            "dense": pa.UnionArray.from_dense(kinds, pa.array([0, 1], pa.int32()), [indices]),
            "sparse": pa.UnionArray.from_sparse(kinds, [indices]),
            "runs": pa.RunEndEncodedArray.from_arrays([2], ["a"]),
            "nothing": pa.nulls(2),
            "spans": pa.array([[1], [2]], pa.list_view(pa.int8())),
            "name": pa.DictionaryArray.from_arrays(indices, names),
            "image": pa.array([png(first), png(first + 1)]).dictionary_encode(),
        }
        return pa.record_batch(columns)

    batches = [batch(0, ["a", "b"]), batch(2, ["a", "b", "c"]), batch(4, ["d", "e"])]
    file = tmp_path / "no-suffix"
    write_arrow(file, pa.Table.from_batches(batches), emit_dictionary_deltas=True)
    serve(file, *PLAIN)
    assert read("name") == list(enumerate("bacaed"))


@pytest.fixture(scope="module")
def dataset():
    features = {
        "picture": datasets.Image(),
        "kind": datasets.ClassLabel(names=["zebra", "ant", "moth"]),
        "caption": datasets.Value("string"),
        "grid": datasets.Array2D((2, 3), "float32"),
    }
    columns = {
        "picture": [{"bytes": png(n, 8000), "path": None} for n in range(300)],
        "kind": [n // 100 for n in range(300)],
        "caption": [f"número {n}" if n else None for n in range(300)],
        "grid": np.arange(1800).reshape(300, 2, 3) / 4,
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def rows_in(folder):
    return [
        (row["picture"].getpixel((0, 0)), row["kind"], row["caption"], row["grid"])
        for row in datasets.load_from_disk(folder)
    ]


def test_a_saved_dataset_is_what_load_from_disk_gives(dataset, serve, store):
    folder = store.folder / "saved"
    dataset.select(range(9)).save_to_disk(folder, num_shards=2)  # Its shards stay behind.
    dataset.save_to_disk(folder, num_shards=3)
    state = json.loads((folder / "state.json").read_text())
    state["_data_files"].reverse()
    (folder / "state.json").write_text(json.dumps(state))
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("moth", "bee"))
    datasets.load_from_disk(folder).filter(lambda kind: kind, input_columns="kind")
    assert list(folder.glob("cache-*.arrow"))
    expected = [(red + 256 * green, *rest) for (red, green, _), *rest in rows_in(folder)]
    shards = f"{store.url}/saved/data-0000{{0..2}}-of-00003.arrow"
    for name, source in ("local", folder), ("remote", shards):
        serve(source, *PLAIN, name=name)
        assert read("label", "caption", "grid", name=name) == expected
        assert read(name=name, subset=["bee"]) == list(range(200, 300))
    stored = sum(os.path.getsize(path) for path in folder.glob("*-of-00003.arrow"))
    assert counters("remote")["fetched_bytes"] < 1.25 * stored
    serve(shards, *PLAIN, name="again")
    assert counters("again")["fetched_bytes"] < 20_000  # The indexes were saved.


@pytest.mark.usefixtures("stops_streams")
def test_local_arrow_shuffles_uniformly_and_resumes(dataset, tmp_path):
    dataset.save_to_disk(tmp_path / "saved", num_shards=6)
    options = {"fields": ("index",), "framework": "numpy", "seed": 1, "shuffle_window": "8k"}
    with batchbus.load(tmp_path / "saved", "cifar-eval", 30, shuffle=True, **options) as loader:
        (first,) = next(iter(loader))
        seen, state = first.tolist(), loader.state_dict()
        assert len({n // 50 for n in seen}) >= 5
    with batchbus.load(tmp_path / "saved", "cifar-eval", 30, shuffle=True, **options) as loader:
        loader.load_state_dict(state)
        seen += [n for (batch,) in loader for n in batch.tolist()]
    assert sorted(seen) == list(range(300))


def test_a_compressed_buffer_that_claims_an_absurd_size_is_refused(tmp_path):
    file = tmp_path / "0.arrow"
    write_arrow(file, pa.table({"image": [png(0)]}), compression="zstd")
    whole = file.read_bytes()
    size = whole.index(b"\x28\xb5\x2f\xfd") - 8  # It comes before a Zstandard frame.
    for claimed, cause in (2**30, "hundreds of times its size"), (-(2**31) - 9, "negative size"):
        file.write_bytes(whole[:size] + struct.pack("<q", claimed) + whole[size + 8 :])
        assert cause in refusal(file)


def test_damage_to_a_saved_dataset_is_named(dataset, tmp_path):
    dataset.save_to_disk(tmp_path / "saved", num_shards=2)
    shard = tmp_path / "saved/data-00001-of-00002.arrow"
    whole = shard.read_bytes()
    for cut in 8, len(whole) // 2:
        shard.write_bytes(whole[:-cut])
        assert f"{shard} cannot be read as Arrow: it is cut off" in refusal(shard.parent)
    shard.unlink()
    assert f"state.json lists {shard.name}, which does not exist" in refusal(shard.parent)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_list_of_class_labels_is_a_multi_hot_row(suffix, serve, tmp_path):
    tags = [[2, 0], [], [1]]
    names = datasets.ClassLabel(names=["sea", "dog", "sky", "unused"])
    rows = datasets.Dataset.from_dict(
        {"image": [png(n) for n in range(3)], "tags": tags},
        datasets.Features({"image": datasets.Image(), "tags": datasets.List(names)}),
    )
    if suffix == "arrow":
        rows.save_to_disk(tmp_path / "set")
    else:
        rows.to_parquet(tmp_path / "set/0.parquet")
        # Another tool rewrote this one, and the names are gone.
        table = pq.read_table(tmp_path / "set/0.parquet").replace_schema_metadata()
        pq.write_table(table.slice(2), tmp_path / "set/1.parquet")
        rows.select([0, 1]).to_parquet(tmp_path / "set/0.parquet")
    serve(tmp_path / "set", *PLAIN)
    assert read("label") == [(n, [k in own for k in range(4)]) for n, own in enumerate(tags)]


@pytest.mark.parametrize("columns", [("conditioning", "image"), ("annotation", "pixel_values")])
def test_the_first_of_two_image_columns_is_passed_over_if_it_is_no_input(columns, serve, tmp_path):
    images = {name: [{"bytes": png(number)}] for number, name in enumerate(columns)}
    features = datasets.Features(dict.fromkeys(columns, datasets.Image()))
    datasets.Dataset.from_dict(images, features).to_parquet(tmp_path / "set.parquet")
    serve(tmp_path / "set.parquet", *PLAIN, "--mask-column", "none")
    assert read(columns[0]) == [(1, png(0))]


def test_numbers_that_have_lost_their_names_take_those_of_the_option(serve, tmp_path):
    write(tmp_path / "0.parquet", pa.table({"image": [png(0), png(1)], "label": [2, 0]}))
    (tmp_path / "names.txt").write_text("zebra\nant\nmoth\n")
    serve(tmp_path / "0.parquet", *PLAIN, "--classes", tmp_path / "names.txt")
    assert read("label", subset=["moth"]) == [(0, 2)]


def test_partitions_are_the_columns_that_pyarrow_makes_of_them(serve, store):
    table = pa.table(
        {
            "image": [png(n) for n in range(4)],
            "label": [10, 2, 2, 0],
            "place": ["a/b c+é=%41", None, "007", "x"],
        }
    )
    folder = store.folder / "class=9/set"
    pq.write_to_dataset(table, folder, ["label", "place"], basename_template="{i}.parquet")
    rows = pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist()
    expected = [
        (table["image"].to_pylist().index(r["image"]), r["label"], r["place"]) for r in rows
    ]
    shutil.copytree(folder / "label=0", folder / "_temporary/label=0")  # Spark's unfinished work.
    serve(folder, *PLAIN)
    assert read("label", "place") == expected
    (first,) = folder.glob("label=10/*")
    serve(
        f"{store.url}/class=9/set/label%3D10/{first.name.replace('%', '%25')}/0.parquet",
        *PLAIN,
        name="web",
    )
    assert read("label", "place", name="web") == [(0, 10, "a/b c+é=%41")]


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_rows_may_have_bytes_a_path_or_no_media(suffix, serve, store):
    for n in 1, 2, 4, 5:
        (store.folder / f"{n}.png").write_bytes(png(n))
    mixed = [
        {"bytes": png(0), "path": "1.png"},
        None,
        {"bytes": None, "path": "1.png"},
        *[{"bytes": None, "path": None}] * 3,
        {"bytes": None, "path": str(store.folder / "2.png")},
        {"bytes": png(3), "path": None},
    ]
    labels = [0, None, 1, None, None, None, 2, 3]
    table = pa.table({"image": pa.array(mixed, FILE), "path": list("a-b---cd"), "label": labels})
    uncounted = {"write_statistics": False} if suffix == "parquet" else {}
    write(store.folder / f"0.{suffix}", table, **uncounted)
    paths = [{"bytes": None, "path": path} for path in (f"{store.url}/4.png", "./5.png")]
    write(
        store.folder / f"1.{suffix}",
        pa.table({"image": paths, "path": ["e", "f"], "label": [4, 5]}),
    )
    server = serve(store.folder / f"*.{suffix}", *PLAIN)
    for _ in "stored", "cached":
        assert read("label", "path") == [(n, n, "abcdef"[n]) for n in range(6)]
    assert server.output.count("left out 4 rows with no image") == 1


def test_a_column_of_paths_names_the_files_and_a_remote_one_no_local_file(serve, store, tmp_path):
    (store.folder / "0.png").write_bytes(png(0))
    (tmp_path / "private.png").write_bytes(png(1))
    paths = ["0.png", None, str(tmp_path / "private.png")]
    write(store.folder / "all.parquet", pa.table({"photo": paths, "label": [5, 6, 7]}))
    serve(store.folder / "all.parquet", *PLAIN)
    assert read("label", "photo") == [(0, 5, paths[0]), (1, 7, paths[2])]
    serve(f"{store.url}/all.parquet", *PLAIN, name="remote")
    with (
        consumer("label", name="remote") as loader,
        pytest.warns(batchbus.SkippedSampleWarning, match=f"{store.url}{paths[2]}"),
    ):
        assert rows_of(loader) == [(0, 5)]


@pytest.mark.usefixtures("stops_streams")
def test_columns_that_are_marked_as_audio_and_video_are_decoded(tmp_path):
    sound = np.arange(100, dtype=np.float32) / 128
    soundfile.write(tmp_path / "a.wav", sound, 1000)
    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("mpeg4", 25, width=16, height=16)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((16, 16, 3), 99, np.uint8))))
        file.mux(stream.encode())
    files = {"voice": "a.wav", "scene": "a.mp4"}
    table = pa.table(
        {
            key: pa.array([{"bytes": (tmp_path / name).read_bytes()}], FILE)
            for key, name in files.items()
        }
    )
    features = datasets.Features(voice=datasets.Audio(), scene=datasets.Video())
    datasets.Dataset(table, datasets.DatasetInfo(features=features)).save_to_disk(
        tmp_path / "saved"
    )
    audio = {"audio": [{"step": "StartCrop", "samples": 100}]}
    np.testing.assert_array_equal(epoch(tmp_path / "saved", audio)["audio"][0, 0], sound)
    video = {
        "video": {
            "steps": [{"step": "CenterClip", "frames": 1}, {"step": "CenterCrop", "size": 16}],
            "dtype": "uint8",
        }
    }
    copy = shutil.copytree(tmp_path / "saved", tmp_path / "copy")
    np.testing.assert_allclose(epoch(copy, video)["video"], 99, atol=3)

    parts = pa.table(
        {"audio_filepath": ["a.wav"] * 2, "offset": [0.05, None], "duration": [0.01] * 2}
    )
    write(tmp_path / "parts.parquet", parts)
    served = epoch(tmp_path / "parts.parquet", audio)["audio"][:, 0]
    np.testing.assert_array_equal(served, np.pad([sound[50:60], sound[:10]], [(0, 0), (0, 90)]))


def test_whole_labels_of_any_type_stay_numbers_and_ids_stay_exact(serve, tmp_path):
    ids, labels = [[2**60 + 1, 7], [None, 5]], [[2e7, 3.0], [1e7, 40.0]]
    for part in (0, 1):
        columns = {"image": [png(2 * part), png(2 * part + 1)], "label": labels[part]}
        write(tmp_path / f"{part}.arrow", pa.table(columns | {"id": ids[part]}))
    serve(tmp_path, *PLAIN)
    expected = [(0, 2e7, str(2**60 + 1)), (1, 3, "7"), (2, 1e7, None), (3, 40, "5")]
    assert read("label", "id") == expected


def test_a_column_of_masks_gives_no_classes(serve, tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.png").write_bytes(png(number))
    table = pa.table({"image": ["0.png", "1.png"], "label": ["2.png", "3.png"]})
    write(tmp_path / "all.arrow", table)
    serve(tmp_path / "all.arrow", *PLAIN, "--mask-column", "none")
    assert read("label_column") == [(0, "2.png"), (1, "3.png")]


def test_labels_that_are_numbers_in_one_file_and_names_in_another_are_refused(tmp_path):
    for part, labels in enumerate([[0, 1], ["cat", "dog"]]):
        write(tmp_path / f"{part}.arrow", pa.table({"image": [png(0), png(1)], "label": labels}))
    assert f"text in {tmp_path}/1.arrow, and numbers in {tmp_path}/0.arrow" in refusal(tmp_path)
