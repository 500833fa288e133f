"""Parquet's columns of bytes, in each way that pyarrow can write them."""

import contextlib
import itertools
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batchbus
from processes import cli, eventually
from sources import PLAIN, consumer, counters, png, read, rows_of

ROWS = 12


def blob(number):
    """Return bytes with runs that Snappy copies and runs that it cannot, or none, or a null."""
    random = np.random.default_rng(number % 9)  # Some repeat, for the dictionary.
    runs = [random.bytes(size) * times for size, times in [(70_000, 1), (3, 500), (3000, 9)]]
    return [None, b"", b"small", b"".join(runs), b"".join(runs[::-1])][number % 5]


def write_all(folder, layouts):
    for part, options in enumerate(layouts):
        numbers = range(part * ROWS, (part + 1) * ROWS)
        table = pa.table(
            {
                "about": [{"extra": b"not this one"}] * ROWS,
                "image": [{"bytes": png(n, 40_000 * (part % 3)), "path": "x"} for n in numbers],
                "extra": pa.array(map(blob, numbers), pa.binary()),
                "always": pa.array(blob(n) or b"" for n in numbers),
            }
        )
        table = table.cast(table.schema.set(3, pa.field("always", pa.binary(), nullable=False)))
        pq.write_table(table, folder / f"{part:02}.parquet", row_group_size=7, **options)
    tables = map(pq.read_table, sorted(folder.iterdir()))
    rows = [row for table in tables for row in table.to_pylist()]
    return [(n, row["extra"], row["always"]) for n, row in enumerate(rows)]


def layouts_of(*codecs):
    small_pages = {"write_batch_size": 2, "data_page_size": 1, "dictionary_pagesize_limit": 50_000}
    return [
        {"compression": codec, "data_page_version": version, "use_dictionary": dictionary, **pages}
        for codec, version, dictionary, pages in itertools.product(
            codecs, ["1.0", "2.0"], [True, False], [{}, small_pages | {"write_page_checksum": True}]
        )
    ]


def test_local_files_are_read_in_place_and_shuffled_uniformly(serve, tmp_path):
    (folder := tmp_path / "tables").mkdir()
    expected = write_all(folder, layouts_of("snappy", "none"))
    server = serve(folder, *PLAIN, "--shuffle", "--shuffle-window=100K", "--cache=off", "--seed=1")
    with consumer("extra", "always") as loader:
        rows = rows_of(loader)
        assert sorted(rows, key=lambda row: row[0]) == expected
        # A window has four row groups, and so four files at most.
        assert len({number // ROWS for number, *_ in rows[:20]}) > 8
        assert "raw_hits" not in counters()
        for path in folder.iterdir():
            path.write_bytes(bytes(path.stat().st_size))
        with pytest.raises(batchbus.StreamFailed):
            [rows_of(loader) for _ in range(9)]
    server.wait()
    assert "has changed since it was listed" in server.output


def test_other_codecs_and_encodings_are_read_by_row_group(serve, store):
    deltas = [
        {"use_dictionary": False, "column_encoding": {"extra": name, "image.bytes": name}}
        for name in ("DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY")
    ]
    expected = write_all(store.folder, layouts_of("zstd", "snappy", "none", "gzip", "lz4") + deltas)
    serve(store.folder, *PLAIN, "--shuffle-window=100K")
    assert read("extra", "always") == expected
    serve(store.url + "/{00..41}.parquet", *PLAIN, name="remote")
    store.requests.clear()
    assert read("extra", "always", name="remote") == expected
    sizes = {path.name: path.stat().st_size for path in store.folder.iterdir()}
    ends = [name for name, start, size in store.requests if start + size == sizes[name]]
    assert len(ends) == len(set(ends)), "a footer was read twice"


def write_zstd(folder, count, weight, **options):
    images = [png(n, weight) for n in range(count)]
    table = pa.table({"image": images, "copy": images})
    pq.write_table(table, folder / "all.parquet", compression="zstd", **options)
    return folder / "all.parquet"


def temporary_file(server):
    for link in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "/spill" in str(link.readlink()):
                return link
    return None


@pytest.mark.parametrize("codec", ["zstd", "gzip", "snappy"])
def test_a_page_may_be_larger_than_the_heap(serve, store, codec):
    table = pa.table({"image": [png(n) + bytes(400_000) for n in range(200)]})
    pq.write_table(table, store.folder / "all.parquet", compression=codec)
    small_heap = os.environ | {"JDK_JAVA_OPTIONS": "-Xmx64m"}
    options = "--shuffle", "--shuffle-window=1M"
    server = serve(store.url + "/all.parquet", *PLAIN, *options, env=small_heap)
    assert sorted(read()) == [*range(200)]
    eventually(lambda: not temporary_file(server))  # The raw cache has it all.


def test_row_groups_give_their_space_to_later_ones(serve, tmp_path):
    file = write_zstd(tmp_path, 600, 20_000, row_group_size=5)
    server = serve(file, *PLAIN, "--shuffle", "--shuffle-window=1K", "--fetchers=4")
    expected = [(n, png(n, 20_000)) for n in range(600)]
    with consumer("copy") as first, consumer("copy", subset=range(0, 600, 7)) as second:
        for _ in range(2):
            assert sorted(rows_of(first)) == expected
            assert sorted(rows_of(second)) == expected[::7]
    assert 0 < temporary_file(server).stat().st_size < file.stat().st_size / 4
    assert not list(tmp_path.rglob("spill*"))
    assert "warning" not in server.output


def test_a_temporary_file_that_loses_its_content_is_not_served(serve, tmp_path):
    server = serve(write_zstd(tmp_path, 300, 20_000), *PLAIN, "--shuffle", "--shuffle-window=1K")
    with consumer("copy") as loader:
        rows_of(loader)
        file = temporary_file(server)
        with file.open("r+b") as lost:
            lost.write(bytes(file.stat().st_size))
        with pytest.raises(batchbus.StreamFailed, match="does not hold what was written"):
            [rows_of(loader) for _ in range(9)]


@pytest.mark.filterwarnings("ignore:the row groups that are being shuffled")
def test_row_groups_stay_in_memory_if_the_disk_refuses_them(serve, tmp_path):
    file = write_zstd(tmp_path, 100, 20_000, row_group_size=5)
    (tmp_path / "no folder").touch()
    options = "--shuffle", "--shuffle-window=100K", "--cache-dir", tmp_path / "no folder"
    server = serve(file, *PLAIN, *options)
    assert sorted(read()) == [*range(100)]
    assert server.output.count("being shuffled stay in memory") == 1


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_a_damaged_page_is_named_and_not_served(tmp_path, codec):
    table = pa.table({"image": [png(n, 30_000) for n in range(6)]})
    # Only a checksum tells of a change inside a value.
    for at, has_checksum in (20, False), (20, True), (9000, True):
        options = {"compression": codec, "write_page_checksum": has_checksum}
        path = tmp_path / f"{at}-{has_checksum}.parquet"
        pq.write_table(table, path, row_group_size=3, **options)
        stored = bytearray(path.read_bytes())
        start = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
        stored[start + at : start + at + 20] = b"\xff" * 20
        path.write_bytes(stored)
    result = cli("check", tmp_path, *PLAIN)
    output = result.stdout + result.stderr
    assert result.returncode == 1
    assert output.count("cannot be read as Parquet") == 3, output


def test_a_page_of_the_wrong_type_is_named(tmp_path):
    file = write_zstd(tmp_path, 3, 0)
    stored = bytearray(file.read_bytes())
    stored[pq.read_metadata(file).row_group(0).column(0).dictionary_page_offset + 1] = 0
    file.write_bytes(stored)
    result = cli("check", file, *PLAIN)
    assert "a page's header does not fit its type" in result.stdout + result.stderr
