"""Measures Parquet against a folder, and the mixing of sources that are sorted by class."""

import io
import itertools
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from capped import MIB, capped
from folders import SAMPLES, link_out
from goals import Result
from storing import slow_store

_CAP = 2048 * MIB
_WINDOW = 256 * MIB  # The default.

_SORTED_SAMPLES, _CLASSES, _PIECES = 20_000, 1000, 800
_BATCH = 256


class _Cost(NamedTuple):
    peak_bytes: int
    first_cpu_seconds: float  # Of the start and the first epoch.
    cpu_seconds: float  # Of the second epoch.


def parquet(photos: list[Path], scratch: Path) -> Iterator[Result]:
    # A tail that no decoder reads makes each file differ, so that no dictionary can share them.
    contents = itertools.cycle([photo.read_bytes() for photo in photos])
    rows = [{"bytes": next(contents) + b"%d" % n, "path": f"{n}.jpg"} for n in range(SAMPLES)]
    table = pa.table({"image": rows, "label": np.arange(SAMPLES) % len(photos)})
    del rows
    folder, file = link_out(photos, scratch / "folder"), scratch / "train.parquet"
    for group in 100, 10_000:
        pq.write_table(table, file, row_group_size=group)
        plain, packed = _cost(folder), _cost(file)
        title = f"Parquet in row groups of {group:,}"
        allowed = 1.5 * plain.peak_bytes + _WINDOW
        yield from _peak(title, packed, allowed)
        ratio = packed.cpu_seconds / plain.cpu_seconds
        yield Result(f"{title}: CPU for an image / a folder's", [ratio], most=1.25)
        ratio = packed.first_cpu_seconds / plain.first_cpu_seconds
        yield Result("The same, for the start and the first epoch", [ratio])
        with slow_store(file, 0) as url:
            yield from _peak(f"{title}, on a web server", _cost(url), allowed)
        pq.write_table(table, file, row_group_size=group, compression="zstd")
        yield from _peak(f"{title}, under Zstandard", _cost(file), allowed)


def _peak(title: str, cost: _Cost, allowed_bytes: float) -> Iterator[Result]:
    yield Result(f"{title}: peak MiB", [cost.peak_bytes / MIB])
    yield Result("The same / (1.5 folders + the window)", [cost.peak_bytes / allowed_bytes], most=1)


def _cost(source: Path | str) -> _Cost:
    with capped(source, _CAP) as server, server.consumer() as loader:
        seconds = []
        for _ in range(2):
            if sum(len(images) for images, _ in loader) != SAMPLES:
                raise AssertionError("an epoch was short")
            seconds.append(server.cpu_seconds())
        return _Cost(server.peak_bytes(), seconds[0], seconds[1] - seconds[0])


def mixing(_photos: list[Path], scratch: Path) -> Iterator[Result]:
    labels = np.arange(_SORTED_SAMPLES) * _CLASSES // _SORTED_SAMPLES
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    images = [picture.getvalue() + b"%d" % n for n in range(_SORTED_SAMPLES)]
    table, each = pa.table({"image": images, "label": labels}), _SORTED_SAMPLES // _PIECES
    for codec in "snappy", "zstd":
        pq.write_table(table, scratch / f"{codec}.parquet", row_group_size=each, compression=codec)
    for first in range(0, _SORTED_SAMPLES, each):
        with tarfile.open(scratch / f"{first:05}.tgz", "w:gz") as tar:
            for n in range(first, first + each):
                for suffix, content in ("png", images[n]), ("cls", b"%d" % labels[n]):
                    member = tarfile.TarInfo(f"{n}.{suffix}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    uniform = _classes_in_a_batch(np.random.default_rng(0).permutation(labels))
    title = "Classes in a batch of sorted data / after a uniform shuffle"
    for name, source, options, least in [
        ("Parquet", "snappy.parquet", (), 0.9),
        ("Parquet under Zstandard", "zstd.parquet", (), 0.9),
        ("gzipped shards", "*.tgz", (), 0.9),
        ("gzipped shards with `--cache off`", "*.tgz", ("--cache=off",), None),
    ]:
        small = "--size=8", "--shuffle-window=1K"  # A window then has four pieces.
        with (
            capped(scratch / source, _CAP, *small, *options) as server,
            server.consumer(_BATCH) as loader,
        ):
            served = np.concatenate([np.array(batch) for _, batch in loader])
        yield Result(f"{title}: {name}", [_classes_in_a_batch(served) / uniform], least)


def _classes_in_a_batch(labels: np.typing.NDArray[np.int64]) -> float:
    batches = labels[: len(labels) // _BATCH * _BATCH].reshape(-1, _BATCH)
    return float(np.mean([len(set(batch)) for batch in batches.tolist()]))
