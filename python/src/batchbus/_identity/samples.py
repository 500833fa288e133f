"""Tells which samples a dataset lists, for checkpoints.

Unlike a stream's identity, this stays the same when the code, a transform or the data's folder
changes. It looks only at the tables that have a row for each sample.
"""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from batchbus._identity import contents, libraries, objects

_MAX_ROWS = 20_000  # Of a longer table, this many evenly spaced rows are read.
_MAX_HEAVY_ROWS = 256
_MAX_ITEMS = 16
_MAX_DEPTH = 6
_NAMES_A_SPLIT = re.compile(r"(^|_)(fold|split)(_|$)")


class SampleListing(NamedTuple):
    in_order: str
    in_any_order: str  # Depends on the order too, if a table is too long to be read whole.


def listing(dataset: object, indices: list[int] | None) -> SampleListing:
    """Digest the dataset's tables, and the indices that its sampler chooses from."""
    tables = [list(map(ascii, rows)) for rows in (_rows(indices or []), *_tables(dataset, None, 0))]
    digests = (contents.short(ascii(each).encode()) for each in (tables, [*map(sorted, tables)]))
    return SampleListing(*digests)


def _tables(value: Any, count: int | None, depth: int) -> Iterator[list[object]]:
    kind = type(value)
    if depth == _MAX_DEPTH or (callable(value) and not objects.is_dataset(kind)):
        return
    if isinstance(value, list | tuple) and value and objects.is_dataset(type(value[0])):
        for each in value:
            yield from _tables(each, None, depth + 1)
    elif _is_table(value):
        if len(value) == count or (count is None and not depth):
            yield _rows(value)
    elif objects.is_python_class(kind) and not libraries.has_external_state(kind):
        is_sized = hasattr(kind, "__getitem__") and hasattr(kind, "__len__")
        if not depth or is_sized or objects.is_dataset(kind):
            yield from _tables_in(value, depth + 1)


def _tables_in(dataset: object, depth: int) -> Iterator[list[object]]:
    count = _length(dataset)
    for name, each in sorted(objects.attributes(dataset).items()):
        if isinstance(each, str | int) and _NAMES_A_SPLIT.search(name):
            yield [(name, _plain(each))]
        elif count is not None or objects.is_dataset(type(each)):
            yield from _tables(each, count, depth)


def _length(value: Any) -> int | None:
    try:
        return len(value)
    except Exception:  # If it matters, the loader will raise it.
        return None


def _is_table(value: Any) -> bool:
    if isinstance(value, np.ndarray) or contents.is_tensor(value):
        return bool(value.ndim) and not isinstance(value, np.memmap)  # It may be opened lazily.
    kinds = libraries.base_names(type(value))
    known = {"pandas.DataFrame", "pandas.Series", "datasets.Dataset"}
    return isinstance(value, list | tuple | range) or bool(kinds & known)


def _rows(table: Any) -> list[object]:
    is_light = isinstance(table, list | tuple | range) or getattr(table, "ndim", 0) == 1
    is_light |= hasattr(table, "iloc")
    rows = range(0, len(table), 1 + len(table) // (_MAX_ROWS if is_light else _MAX_HEAVY_ROWS))
    if hasattr(table, "iloc"):
        return [*map(_plain, table.iloc[list(rows)].to_numpy().tolist())]
    if libraries.package_of(type(table)) == "datasets":
        return [*map(_plain, table.with_format("arrow")[list(rows)].to_pylist())]
    return [_plain(table[row]) for row in rows]


def _plain(value: Any, depth: int = 0) -> object:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).rpartition("/")[2]
    if value is None or isinstance(value, int | float | np.generic):
        return str(value)
    if isinstance(value, bytes):
        return contents.short(value)
    if contents.is_tensor(value) and not value.is_cuda:
        value = contents.as_array(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return contents.short(value.flat[:: 1 + value.size // 1024].tobytes())
    kind: type = type(value)
    items = objects.attributes(value) if objects.is_record(kind) else value
    items = list(items.values()) if isinstance(items, dict) else items
    if isinstance(items, list | tuple) and depth < _MAX_DEPTH:
        return [_plain(each, depth=depth + 1) for each in items[:_MAX_ITEMS]]
    return None
