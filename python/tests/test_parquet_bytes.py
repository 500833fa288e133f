"""Parquet's columns of bytes, in each way that pyarrow can write them."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batchbus
from processes import cli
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
    expected = write_all(store.folder, layouts_of("zstd", "snappy") + deltas)
    serve(store.folder, *PLAIN)
    assert read("extra", "always") == expected
    serve(store.url + "/{00..17}.parquet", *PLAIN, name="remote")
    store.requests.clear()
    assert read("extra", "always", name="remote") == expected
    sizes = {path.name: path.stat().st_size for path in store.folder.iterdir()}
    ends = [name for name, start, size in store.requests if start + size == sizes[name]]
    assert len(ends) == len(set(ends)), "a footer was read twice"


def test_a_damaged_page_is_named_and_not_served(tmp_path):
    table = pa.table({"image": [png(n, 30_000) for n in range(6)]})
    for name, options in ("checked", {"write_page_checksum": True}), ("snappy", {}):
        pq.write_table(table, path := tmp_path / f"{name}.parquet", row_group_size=3, **options)
        stored = bytearray(path.read_bytes())
        start = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
        stored[start + 20 : start + 40] = b"\xff" * 20
        path.write_bytes(stored)
    result = cli("check", tmp_path, *PLAIN)
    output = result.stdout + result.stderr
    assert result.returncode == 1
    assert output.count("cannot be read as Parquet") == 2, output
