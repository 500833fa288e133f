"""A stream's fields in all rows of the pool, as one tree."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._batch.nodes import (
    ARRAY,
    CHANNELS_LAST,
    DICT,
    LIST,
    RECORDS,
    STORAGE,
    Branch,
    Node,
    Tensor,
    Value,
)
from batchbus._protocol.replies import RAGGED_HEADER_BYTES, Field, Form, Role, Welcome

TARGETS = "targets"


class _Values:
    """A field of text or bytes in all rows of the pool. Only slices of it are ever read."""

    def __init__(self, rows: NDArray[np.uint8], is_text: bool) -> None:
        self._rows = rows
        self._is_text = is_text

    def __getitem__(self, rows: slice) -> list[Node]:
        return [Value(self._read(row.data)) for row in self._rows[rows]]

    def _read(self, row: memoryview) -> str | bytes | None:
        length = int.from_bytes(row[:4], sys.byteorder, signed=True)
        if length < 0:
            return None
        value = bytes(row[4 : 4 + length])
        return value.decode(errors="replace") if self._is_text else value


class _RaggedRows:
    """A ragged field in all rows of the pool. Only slices of it are ever read."""

    def __init__(self, field: Field, data: NDArray[np.uint8], offset: int, origin: int) -> None:
        self._rows = data.reshape(-1, field.row_bytes)
        self._field = field
        self._offset = offset
        self._origin = origin

    def __getitem__(self, rows: slice) -> list[Node]:
        return [self._read(number) for number in range(rows.start, rows.stop)]

    def _read(self, number: int) -> Tensor:
        row, dtype = self._rows[number], self._field.dtype
        shape = row[:RAGGED_HEADER_BYTES].view("int32")[: len(self._field.shape)].tolist()
        values = row[RAGGED_HEADER_BYTES:].view(STORAGE[dtype])[: math.prod(shape)]
        offset = self._offset + number * len(row) + RAGGED_HEADER_BYTES
        return Tensor(values.reshape(shape), dtype, self._origin, offset if values.size else None)


def table_of(welcome: Welcome, pool: NDArray[np.uint8], starts: list[int]) -> Branch:
    """Take the offset of each field's region."""
    rows = welcome.blocks * welcome.rows_per_block
    channels_last = welcome.fields_in(Role.INPUT_CHANNELS_LAST)
    columns = {
        field.name: _column(
            field,
            pool[start : start + rows * field.row_bytes],
            start,
            CHANNELS_LAST if field.name in channels_last else ARRAY,
        )
        for field, start in zip(welcome.fields, starts, strict=False)
    }
    if names := welcome.fields_in(Role.TARGET):
        columns[TARGETS] = Branch(RECORDS, [columns[name] for name in names], tuple(names))
    return Branch(DICT, list(columns.values()), tuple(columns))


def _column(field: Field, data: NDArray[np.uint8], offset: int, origin: int) -> Node:
    if field.form is Form.TENSOR:
        array = data.view(STORAGE[field.dtype]).reshape(-1, *field.shape)
        return Tensor(array, field.dtype, origin, offset)
    if field.is_ragged:
        rows: Any = _RaggedRows(field, data, offset, origin)
        return Branch(LIST, rows, name=field.name, per_row=True)
    values: Any = _Values(data.reshape(-1, *field.shape), field.form is Form.TEXT)
    return Branch(LIST, values, per_row=True)
